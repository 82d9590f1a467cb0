"""The trainable part of a network: tails, the head, and the passes that make them faster."""
