"""The user's own machines, over SSH: the client of `box/`."""
