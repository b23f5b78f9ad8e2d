"""A file for each node, with its schema and its work.

Saved workflows store widgets by position and links by index, so a schema only ever gains at its end.
A node imports what it needs for its work only when it runs, so that the pack adds little to ComfyUI's start.
"""
