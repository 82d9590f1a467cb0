"""The replay memory: what to keep, how much of it, and in what form."""
