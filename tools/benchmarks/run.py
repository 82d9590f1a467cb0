"""Time vidcl beside plain PyTorch and ffmpeg, on generated inputs. Prints a Markdown table."""

import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Annotated

import data_speed
import inputs
import model_speed
import resume_speed
import scaling
import step_speed
import typer
from measuring import Table

from vidcl.cli.allocator import keep_freed_memory
from vidcl.features.cache import FOLDER_VARIABLE
from vidcl.files import write_json

PARTS = {
    "data": data_speed.run,
    "steps": step_speed.run,
    "models": model_speed.run,
    "resume": resume_speed.run,
    "scaling": scaling.run,
}


def run_part(name: str, size: inputs.Size) -> Table:
    keep_freed_memory()  # as the commands do
    with tempfile.TemporaryDirectory() as cache:  # each part starts cold, and leaves the user's cache alone
        os.environ[FOLDER_VARIABLE] = cache
        PARTS[name](table := Table(), size)
    return table


def main(
    part: Annotated[list[str] | None, typer.Option(help=f"Any of {', '.join(PARTS)}; by default all.")] = None,
    size: Annotated[list[str] | None, typer.Option(help="small or large; by default both.")] = None,
    videos: Annotated[list[Path] | None, typer.Option(help="Only prepare and load these class folders.")] = None,
    out: Annotated[Path | None, typer.Option(help="Also write the rows as JSON.")] = None,
) -> None:
    table = Table()
    with tempfile.TemporaryDirectory() as temporary:
        sizes = inputs.sizes(Path(temporary))
        if unknown := (set(part or []) - set(PARTS)) | (set(size or []) - set(sizes)):
            raise typer.BadParameter(f"unknown: {', '.join(unknown)}")
        print("| Work | Input | Seconds | Peak MB | Note |\n|---|---|---|---|---|", flush=True)
        for number, folder in enumerate(videos or []):
            data_speed.preparation(table, folder.name, folder, Path(temporary) / str(number))
            data_speed.loading(table, folder.name, Path(temporary) / str(number) / "from-command")
        for name in [] if videos else size or sizes:
            for chosen in part or PARTS:
                # A process each, so that its peak memory is its own.
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    table.rows += process.submit(run_part, chosen, sizes[name]).result().rows
    if out:
        write_json(out, table.rows)


if __name__ == "__main__":
    typer.run(main)
