"""The same as `vidcl prepare kinetics`."""

from vidcl.cli import run_as

if __name__ == "__main__":
    run_as("prepare", "kinetics")
