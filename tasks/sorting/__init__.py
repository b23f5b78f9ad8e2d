"""Sorting a raw folder: what is blurry, a duplicate or unwanted moves to a folder beside it."""
