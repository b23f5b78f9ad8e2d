"""What runs on a machine of the user's that is reached over SSH."""
