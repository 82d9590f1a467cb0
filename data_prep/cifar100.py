"""The same as `vidcl prepare cifar 100`."""

from vidcl.cli import run_as

if __name__ == "__main__":
    run_as("prepare", "cifar", "100")
