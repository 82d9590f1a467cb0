"""The exports of labelling tools, read as lists of clips."""
