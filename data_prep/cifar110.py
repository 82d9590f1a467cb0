"""The same as `vidcl prepare cifar 110`."""

from vidcl.cli import run_as

if __name__ == "__main__":
    run_as("prepare", "cifar", "110")
