"""The same as `vidcl prepare ucf101`."""

from vidcl.cli import run_as

if __name__ == "__main__":
    run_as("prepare", "ucf101")
