"""An engine's child process, from both sides."""
