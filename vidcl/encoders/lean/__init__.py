"""Transformer blocks rewritten for inference on an x86 CPU. They stand in for a library's blocks in a working copy."""
