"""`vidcl train`, `sweep` and `report`."""

import os
from typing import Annotated

from typer import Argument

from vidcl.cli.options import Overrides, Plugins, run_plugins

ConfigName = Annotated[str, Argument(help="A YAML file, or the name of a bundled config.")]


def train(config: ConfigName, overrides: Overrides = None, plugins: Plugins = None) -> None:
    """Run a class-incremental benchmark. The same command resumes it."""
    from vidcl.config import load_config

    settings = load_config(config, overrides or [])  # before torch loads, so that a typo is named at once
    run_plugins(plugins)

    from vidcl.benchmark.run import run
    from vidcl.cli.printing import print_results

    folder, results = run(settings)
    if os.environ.get("RANK", "0") == "0":
        print_results(folder, results)
