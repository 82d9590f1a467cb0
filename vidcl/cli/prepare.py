"""`vidcl prepare`: one subcommand a source, all with the same decoding options."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from vidcl.cli.options import FrameFolders
from vidcl.errors import InputError, import_extra

if TYPE_CHECKING:
    from vidcl.data.manifest import Manifest
    from vidcl.data.splitting import Draw

    Source = Manifest | tuple[Manifest, Draw]  # a user's own data may need a split drawn

app = typer.Typer(help="Decode a data set once, into a clip store.", no_args_is_help=True, rich_markup_mode=None)

Videos = Annotated[Path, Option(help="The folder of videos, in any layout.")]
Split = Annotated[int, Option(min=1, max=3, help="Which official split.")]
TestFraction = Annotated[float, Option(min=0.01, max=0.99, help="The share held out, if no split is given.")]
Seed = Annotated[int, Option(min=0, help="Seeds that split.")]
Archives = Annotated[list[Path] | None, Option(exists=True, help="An official archive, or its unpacked folder.")]
Downloads = Annotated[Path, Option(help="Where archives are downloaded to, if none is given.")]


def _decode(
    read: Callable[[], "Source"],
    *,
    out: Annotated[Path, Option(help="The store to write: a folder.")],
    frames: Annotated[str, Option(help="Evenly spaced frames to keep of a clip, or 'all'.")] = "32",
    size: Annotated[int, Option(min=8, help="Larger frames are scaled down to this short side.")] = 256,
    quality: Annotated[int, Option(min=1, max=100, help="JPEG quality.")] = 90,
    lossless: Annotated[bool, Option("--lossless", help="Keep raw pixels instead of JPEG.")] = False,
    decoder: Literal["pyav", "decord"] = "pyav",
    workers: Annotated[int | None, Option(min=1, help="Decoding processes; by default one a core.")] = None,
    stall_seconds: Annotated[float, Option(min=0.1, help="Give up on a file that yields nothing for this long.")] = 60,
) -> None:
    from vidcl.cli.printing import print_store
    from vidcl.data.decoding.jobs import Settings
    from vidcl.data.preparation import prepare

    if frames != "all" and not (frames.isdecimal() and int(frames) > 0):
        raise InputError(f"--frames takes a number above 0, or 'all', not '{frames}'.")
    if decoder == "decord":
        import_extra("decord", "decord")
    settings = Settings(None if frames == "all" else int(frames), size, quality, lossless, decoder)
    listed = read()
    manifest, draw = listed if isinstance(listed, tuple) else (listed, None)
    store = prepare(manifest, out, settings, workers, stall_seconds, draw=draw)
    print_store(store)
    if unreadable := store.meta["unreadable"]:
        raise InputError(f"{len(unreadable)} clips could not be read. The store holds all the others and can be used.")


def source(read: Callable[..., "Source"]) -> None:
    """Make a subcommand from a function that returns a manifest, adding the options of `_decode`."""
    own = inspect.signature(read).parameters

    def command(**given: Any) -> None:
        arguments = {name: given.pop(name) for name in own}
        _decode(lambda: read(**arguments), **given)

    shared = list(inspect.signature(_decode).parameters.values())[1:]
    command.__signature__ = inspect.Signature([*own.values(), *shared])  # type: ignore[attr-defined]
    command.__annotations__ = {p.name: p.annotation for p in (*own.values(), *shared)}
    app.command(read.__name__.replace("_", "-"), help=read.__doc__)(command)


@source
def ucf101(
    videos: Videos,
    splits: Annotated[Path, Option(help="The folder of official lists, or a vCLIMB task file.")],
    split: Split = 1,
) -> "Manifest":
    """UCF-101."""
    from vidcl.data.sources.ucf101 import read

    return read(videos, splits, split)


@source
def activitynet(
    videos: Videos,
    annotations: Annotated[Path, Option(help="The official JSON, or a vCLIMB task file.")],
    untrimmed: Annotated[bool, Option("--untrimmed", help="One clip a video, not one a segment.")] = False,
) -> "Manifest":
    """ActivityNet."""
    from vidcl.data.sources.activitynet import read

    return read(videos, annotations, untrimmed)


@source
def kinetics(
    videos: Videos,
    annotations: Annotated[list[Path], Option(help="An official CSV (repeat for each), or a vCLIMB task file.")],
) -> "Manifest":
    """Kinetics."""
    from vidcl.data.sources.kinetics import read

    return read(videos, annotations)


@source
def hmdb51(
    videos: Videos, splits: Annotated[Path, Option(help="The folder of official split files.")], split: Split = 1
) -> "Manifest":
    """HMDB51."""
    from vidcl.data.sources.hmdb51 import read

    return read(videos, splits, split)


@source
def ssv2(
    videos: Videos, annotations: Annotated[Path, Option(help="The folder of the official JSON files.")]
) -> "Manifest":
    """Something-Something v2."""
    from vidcl.data.sources.something_something import read

    return read(videos, annotations)


@source
def folder(
    directory: Annotated[Path, Argument(help="DIR/<class>/* or DIR/{train,val,test}/<class>/*.")],
    frame_folders: FrameFolders = None,
    test_fraction: TestFraction = 0.2,
    seed: Seed = 0,
) -> "Source":
    """Class folders of videos, images or folders of frames."""
    from vidcl.data.sources.finding import require_folder
    from vidcl.data.sources.own import read_labelled
    from vidcl.data.splitting import Draw

    require_folder(directory)
    return read_labelled(directory, frame_folders=frame_folders), Draw(test_fraction, seed)


@source
def csv(
    file: Annotated[
        Path, Argument(help="A table has the columns path, label, and optionally split, start, end, group.")
    ],
    test_fraction: TestFraction = 0.2,
    seed: Seed = 0,
) -> "Source":
    """A list of videos, segments or images: CSV, .xlsx, or an export of Label Studio (.json) or CVAT (.xml)."""
    from vidcl.data.sources.own import read_list
    from vidcl.data.splitting import Draw

    return read_list(file), Draw(test_fraction, seed)


@source
def cifar(
    classes: Annotated[Literal["10", "100", "110"], Argument(help="110 is CIFAR-10, then CIFAR-100.")],
    archive: Archives = None,
    downloads: Downloads = Path("data/downloads"),
) -> "Manifest":
    """CIFAR-10, CIFAR-100 or CIFAR-110."""
    from vidcl.data.sources.cifar import read

    return read(f"cifar{classes}", archive or [], downloads)


@source
def tiny_imagenet(directory: Annotated[Path, Argument(help="The unpacked tiny-imagenet-200.")]) -> "Manifest":
    """Tiny ImageNet."""
    from vidcl.data.sources.tiny_imagenet import read

    return read(directory)
