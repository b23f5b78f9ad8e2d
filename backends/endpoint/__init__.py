"""Other people's OpenAI-compatible servers."""
