"""Other people's servers: Ollama, LM Studio, and anything that speaks OpenAI's protocol."""
