"""Feeds of pixels or of an encoder's output, and the cache that makes the latter cheap."""
