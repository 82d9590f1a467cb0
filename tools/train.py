"""The same as `vidcl train`."""

from vidcl.cli import run_as

if __name__ == "__main__":
    run_as("train")
