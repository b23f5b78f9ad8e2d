"""This machine: plans, stages and admits a model, and runs it in a child process."""
