"""Arguments that several commands share."""

import runpy
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Model = Annotated[Path, Argument(help="A model folder, such as a run's model/.")]
Data = Annotated[Path, Argument(help="Class folders, or a CSV or .xlsx file with the columns path and label.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, one object a line.")]
Everything = Annotated[bool, Option("--all", help="List every class and every skipped file.")]
EventWindow = Annotated[float | None, Option(help="The seconds that the model sees at a time; by default 4.")]
MinLength = Annotated[float | None, Option(help="The seconds of the shortest event; by default 1.")]
Threshold = Annotated[float | None, Option(help="How likely it must be that a class is occurring; by default 0.5.")]
FrameFolders = Annotated[
    bool | None, Option(help="Read every subfolder of numbered images as one clip, or none. By default, by their look.")
]
Overrides = Annotated[list[str] | None, Argument(metavar="[KEY=VALUE]...", help="Such as train.epochs=2.")]
Plugins = Annotated[
    list[Path] | None,
    Option("--plugin", exists=True, dir_okay=False, help="A Python file to run first; it may add terms or backbones."),
]


def chosen(**options: float | None) -> dict[str, float]:
    """The options that were given. The others keep the defaults of the API, which is too slow to import here."""
    return {name: value for name, value in options.items() if value is not None}


def run_plugins(paths: list[Path] | None) -> None:
    """Only a command line names code to run. A config or a model never does."""
    for path in paths or []:
        runpy.run_path(str(path))
