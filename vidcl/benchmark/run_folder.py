"""A run's folder, which belongs to one config, one data set and one version of its plugins for good."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from vidcl.config import Config, build, differences
from vidcl.errors import InputError
from vidcl.files import foreign_entries, json_hash, read_format, write_json, write_text
from vidcl.progress import say

FORMAT, VERSION = "vidcl-run", 2
RESULTS, IDENTITY, PLUGINS = "results.json", "run.json", "plugins"


class Source(NamedTuple):
    """A file of the user's own code."""

    name: str
    text: str


Code = Mapping[str, Source]  # by the SHA-256 of the text, so that moving or renaming a file changes nothing


def names_by_hash(code: Code) -> dict[str, str]:
    return {digest: source.name for digest, source in code.items()}


def default_folder(config: Config, fingerprint: str, code: Collection[str] = (), parent: Path = Path("runs")) -> Path:
    """Named by what differs from the defaults, so that a setting added later renames no run."""
    digest = json_hash([sorted(differences(Config().identity(), config.identity())), fingerprint, *sorted(code)])
    return parent / f"{Path(config.name).name}-{digest[:8]}"


def read_versioned(path: Path) -> dict[str, Any]:
    return read_format(path, FORMAT, VERSION)


def check_owner(folder: Path, config: Config, fingerprint: str, code: Code) -> None:
    """Refuse a folder that belongs to another run."""
    owner = read_versioned(folder / IDENTITY)
    if changed := differences(build(Config, owner["settings"]).identity(), config.identity()):
        lines = [f"{folder} holds a run with other settings:", *changed]
        raise InputError("\n  ".join(lines) + "\nChoose another `output`, or leave it out to get a new folder.")
    if owner["data"] != fingerprint:
        raise InputError(f"The data at {config.data.root} has changed since {folder} began. Choose another `output`.")
    if "plugins" not in owner:
        if code:
            say(f"{folder} began before runs recorded their plugins. If yours have changed, choose another `output`.")
    elif edited := owner["plugins"].keys() ^ code.keys():
        names = sorted({(owner["plugins"] | names_by_hash(code))[digest] for digest in edited})
        raise InputError(
            f"{folder} holds a run with other plugin code ({', '.join(names)}). Choose another `output`, or leave it "
            f"out to get a new folder. Any code that the run began with is in {folder / PLUGINS}."
        )


def claim(folder: Path, config: Config, fingerprint: str, code: Code) -> dict[str, Any] | None:
    """Make `folder` this run's, or confirm that it is. Returns the results, if the run has finished."""
    if (folder / IDENTITY).is_file():
        check_owner(folder, config, fingerprint, code)
    elif others := foreign_entries(folder):
        raise InputError(
            f"{folder} is not a run and holds other files, such as '{others[0]}'. Choose another `output`."
        )
    else:
        identity = {"settings": config.identity(), "data": fingerprint, "plugins": names_by_hash(code)}
        write_json(folder / IDENTITY, {"format": FORMAT, "version": VERSION} | identity)
    if (folder / RESULTS).is_file():
        return read_versioned(folder / RESULTS)
    write_text(folder / "config.yaml", yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False))
    _keep_code(folder / PLUGINS, code)
    return None


def _keep_code(folder: Path, code: Code) -> None:
    """The copies are for the user to read. vidcl never runs them unasked."""
    if folder.is_symlink():  # a run from a stranger must not steer writes elsewhere
        folder.unlink()
    for digest, source in code.items():
        folder.mkdir(exist_ok=True)
        stem = re.sub(r"\W", "_", Path(source.name).stem)
        write_text(folder / f"{stem}-{digest[:8]}.py", source.text)
