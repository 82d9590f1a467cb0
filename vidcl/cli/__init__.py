"""The `vidcl` command. Each command imports what it needs when it runs, so `--help` starts at once."""

import atexit
import errno
import gc
import io
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Annotated

import typer

from vidcl import __version__
from vidcl.cli import cache, detect, editing, experiments, labels, models, prepare, samples, serve
from vidcl.cli.allocator import keep_freed_memory
from vidcl.cli.escaping import EscapingStream
from vidcl.errors import InputError, Stopped
from vidcl.progress import printable

app = typer.Typer(
    help="Video class-incremental learning.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(prepare.app, name="prepare")
_EXPERIMENTS = experiments.train, experiments.sweep, experiments.report
_MODELS = models.learn, models.predict, models.evaluate, models.calibrate, models.export, models.inspect
_EDITS = editing.rename, editing.relabel, editing.forget, editing.upgrade, editing.undo, editing.share
_LABELS = labels.audit, labels.suggest
for command in (*_MODELS, detect.detect, serve.serve, *_LABELS, *_EDITS, *_EXPERIMENTS, cache.cache, samples.samples):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"vidcl {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    # Importing torch makes a million objects. Collecting them, as they come and at exit, takes over a second.
    gc.set_threshold(5000)
    atexit.register(gc.freeze)
    keep_freed_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name must never crash the printing
    try:
        with redirect_stdout(EscapingStream(sys.stdout)):
            app(arguments, prog_name="vidcl")
    except Stopped as stop:
        print(stop, file=sys.stderr)
        sys.exit(stop.exit_code)
    except (InputError, OSError) as error:
        full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        advice = " What was saved is intact: free some space, and run the same command." if full else ""
        sys.exit(printable(f"Error: {error}{advice and '.'}{advice}", keep="\n"))


def run_as(*command: str) -> None:
    """Run a script's own arguments as those of `vidcl <command>`."""
    main([*command, *sys.argv[1:]])
