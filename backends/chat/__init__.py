"""What the engines share inside the child: templates, tokens, media, and the course of an answer."""
