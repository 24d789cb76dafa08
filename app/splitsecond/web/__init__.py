"""The pages, the socket that keeps them live, and the guards in front of both."""
