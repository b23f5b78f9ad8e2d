"""Answers that a workflow holds: kept ones, and variations."""
