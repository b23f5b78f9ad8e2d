"""Models as files: their names, headers, shapes and makers' sampling, and where they come from."""
