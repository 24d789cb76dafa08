"""How a model marks its reasoning and its tool calls, as learnt from its chat template."""
