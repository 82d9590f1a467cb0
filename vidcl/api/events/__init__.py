"""Finding events in long video: stretches, windows, verdicts, events. Also scoring events, and background."""
