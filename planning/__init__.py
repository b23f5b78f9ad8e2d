"""Chooses the build, engine and device that run a job, and how much of the device they take."""
