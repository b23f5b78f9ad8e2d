"""llama.cpp: its server, and the llama-cpp-python bindings."""
