"""What a model can call: the built-in tools, which only read, and those of MCP servers."""
