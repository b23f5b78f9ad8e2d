"""What a model is asked, and what its answer must be: presets, protected syntax, tidying and checks."""
