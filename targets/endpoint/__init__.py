"""A server that runs the model for us: Ollama, LM Studio or a hosted API."""
