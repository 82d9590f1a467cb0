"""The same as `vidcl prepare tiny-imagenet`."""

from vidcl.cli import run_as

if __name__ == "__main__":
    run_as("prepare", "tiny-imagenet")
