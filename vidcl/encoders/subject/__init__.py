"""The encoder of the default recipe. It finds the subject of a clip, and describes its pose and its motion."""
