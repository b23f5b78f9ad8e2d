"""Child processes of any kind."""
