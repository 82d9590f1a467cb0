"""Backbones, the clip network and readouts."""
