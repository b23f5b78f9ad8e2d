"""The managed llama.cpp: the official `llama-server` build for this machine, fetched once the user agrees."""
