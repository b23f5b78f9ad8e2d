"""Models as files: their names, headers, shapes and makers' sampling, where they come from, and the user's library."""
