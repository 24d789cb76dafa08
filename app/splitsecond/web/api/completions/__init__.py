"""OpenAI's chat and text completions. The other protocols become a chat completion's request."""
