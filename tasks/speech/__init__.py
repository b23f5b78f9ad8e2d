"""Hearing: transcripts, subtitles, and speech for a model that cannot hear."""
