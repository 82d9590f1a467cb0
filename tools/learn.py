"""The same as `vidcl learn`."""

from vidcl.cli import run_as

if __name__ == "__main__":
    run_as("learn")
