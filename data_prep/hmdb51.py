"""The same as `vidcl prepare hmdb51`."""

from vidcl.cli import run_as

if __name__ == "__main__":
    run_as("prepare", "hmdb51")
