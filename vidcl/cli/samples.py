"""`vidcl samples`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from vidcl.errors import InputError


def samples(folder: Annotated[Path, Argument(help="A new folder.")]) -> None:
    """Write a few generated videos, to try the other commands on (docs/tutorial-own-videos.md)."""
    from vidcl.data.generated import write_samples

    if folder.exists():
        raise InputError(f"{folder} exists already. Choose a new folder.")
    write_samples(folder)
    print(f"Wrote {', '.join(sorted(path.name for path in folder.iterdir()))} in {folder}.")
