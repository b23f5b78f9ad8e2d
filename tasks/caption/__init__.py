"""Captioning a dataset: its files, the record of what we wrote, a run, undoing it, and review."""
