"""Published readouts for a frozen encoder, to compare with. docs/baselines.md lists how each departs from its code."""
