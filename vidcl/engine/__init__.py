"""A model's state, and learning a task with it."""
