"""A run's folder, which belongs to one config on one data set for good."""

from pathlib import Path
from typing import Any

import yaml

from vidcl.config import Config, build, differences
from vidcl.errors import InputError
from vidcl.files import foreign_entries, json_hash, read_format, write_json, write_text

FORMAT, VERSION = "vidcl-run", 2
RESULTS, IDENTITY = "results.json", "run.json"


def default_folder(config: Config, fingerprint: str, parent: Path = Path("runs")) -> Path:
    """Named by what differs from the defaults, so that a setting added later renames no run."""
    digest = json_hash([sorted(differences(Config().identity(), config.identity())), fingerprint])
    return parent / f"{Path(config.name).name}-{digest[:8]}"


def read_versioned(path: Path) -> dict[str, Any]:
    return read_format(path, FORMAT, VERSION)


def claim(folder: Path, config: Config, fingerprint: str) -> dict[str, Any] | None:
    """Make `folder` this run's, or confirm that it is. Returns the results, if the run has finished."""
    if (folder / IDENTITY).is_file():
        owner = read_versioned(folder / IDENTITY)
        if changed := differences(build(Config, owner["settings"]).identity(), config.identity()):
            lines = [f"{folder} holds a run with other settings:", *changed]
            raise InputError("\n  ".join(lines) + "\nChoose another `output`, or leave it out to get a new folder.")
        if owner["data"] != fingerprint:
            raise InputError(
                f"The data at {config.data.root} has changed since {folder} began. Choose another `output`."
            )
    elif others := foreign_entries(folder):
        raise InputError(
            f"{folder} is not a run and holds other files, such as '{others[0]}'. Choose another `output`."
        )
    else:
        identity = {"format": FORMAT, "version": VERSION, "settings": config.identity(), "data": fingerprint}
        write_json(folder / IDENTITY, identity)
    if (folder / RESULTS).is_file():
        return read_versioned(folder / RESULTS)
    write_text(folder / "config.yaml", yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False))
    return None
