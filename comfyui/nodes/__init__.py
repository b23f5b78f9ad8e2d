"""The nodes' schemas. Saved workflows store widgets by position and links by index, so only ever append."""
