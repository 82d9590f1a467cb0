"""The same as `vidcl prepare ssv2`."""

from vidcl.cli import run_as

if __name__ == "__main__":
    run_as("prepare", "ssv2")
