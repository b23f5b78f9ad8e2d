"""What the targets share that run our own pipeline on another machine."""
