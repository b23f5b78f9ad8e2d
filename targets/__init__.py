"""Where a job runs. Each target is a package, and `registry.py` picks one by the model's prefix."""
