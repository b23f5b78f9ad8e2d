"""Talking to engines that are servers."""
