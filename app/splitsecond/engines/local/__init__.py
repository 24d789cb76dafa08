"""The engine that runs a model on this machine, in a supervised worker process."""
