"""Time vidcl beside plain PyTorch and ffmpeg, on generated inputs. Prints a Markdown table."""

import tempfile
from pathlib import Path
from typing import Annotated

import data_speed
import inputs
import model_speed
import scaling
import step_speed
import typer
from measuring import Table

from vidcl.files import write_json

PARTS = {"data": data_speed.run, "steps": step_speed.run, "models": model_speed.run, "scaling": scaling.run}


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
        print("| Work | Input | Seconds | Peak MB | Note |\n|---|---|---|---|---|")
        for number, folder in enumerate(videos or []):
            data_speed.preparation(table, folder.name, folder, Path(temporary) / str(number))
            data_speed.loading(table, folder.name, Path(temporary) / str(number) / "from-command")
        for name in [] if videos else size or sizes:
            for chosen in part or PARTS:
                PARTS[chosen](table, sizes[name])
    if out:
        write_json(out, table.rows)


if __name__ == "__main__":
    typer.run(main)
