"""`vidcl train`, `sweep` and `report`."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from vidcl.benchmark.signals import end_with_sweep
from vidcl.cli.options import Overrides, Plugins, run_plugins
from vidcl.errors import InputError

ConfigName = Annotated[str, Argument(help="A YAML file, or the name of a bundled config.")]
Metrics = Annotated[list[str] | None, Option(help="A column of the report; repeat for more (docs/results.md).")]
Baseline = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUE", help="A setting of the row that others are compared with. By default, the best row."),
]


def train(config: ConfigName, overrides: Overrides = None, plugins: Plugins = None) -> None:
    """Run a class-incremental benchmark. The same command resumes it."""
    from vidcl.config import load_config

    settings = load_config(config, overrides or [])  # before torch loads, so that a typo is named at once
    end_with_sweep()
    run_plugins(plugins)

    from vidcl.benchmark.run import run
    from vidcl.cli.printing import print_results

    folder, results = run(settings, plugins or [])
    if os.environ.get("RANK", "0") == "0":
        print_results(folder, results)


def sweep(
    config: Annotated[str, Argument(help="A config or a sweep file: a path, or a bundled name.")],
    axes: Annotated[list[str] | None, Argument(metavar="[KEY=A,B,...]...", help="Such as seed=0,1,2.")] = None,
    out: Annotated[Path | None, Option(help="The folder of the runs; by default runs/<CONFIG's name>.")] = None,
    jobs: Annotated[int | None, Option(min=1, help="Runs at a time; by default one a GPU.")] = None,
    shard: Annotated[str, Option(metavar="I/N", help="Take every Nth run, starting at the Ith (from 0).")] = "0/1",
    dry_run: Annotated[bool, Option("--dry-run", help="Check the configs and list the runs' folders.")] = False,
    metric: Metrics = None,
    baseline: Baseline = None,
    plugins: Plugins = None,
) -> None:
    """Run a grid of settings. The same command resumes it and skips finished runs."""
    from vidcl.benchmark.grid import expand, listed_metrics, parse_axes

    index, _, count = shard.partition("/")
    if not (index.isdecimal() and count.isdecimal() and int(index) < int(count)):
        raise InputError(f"--shard takes I/N with 0 <= I < N, such as 0/4, not '{shard}'.")
    configs = expand(config, parse_axes(axes or []))
    run_plugins(plugins)

    from vidcl.benchmark.sweep import plan, run_all

    everything = plan(configs, out or Path("runs") / Path(config).stem, plugins or [])
    runs = dict(list(everything.items())[int(index) :: int(count)])
    if dry_run:
        print(*runs, sep="\n")
        return
    run_all(runs, jobs, plugins or [])
    if int(count) == 1:
        report(list(runs), next(iter(runs)).parent / "report", metric or listed_metrics(config), baseline)


def report(
    runs: Annotated[list[Path], Argument(help="Run folders, or folders that hold them.")],
    out: Annotated[Path, Option(help="The folder for the tables and the page.")] = Path("runs/report"),
    metric: Metrics = None,
    baseline: Baseline = None,
) -> None:
    """Compare runs: means and paired differences as Markdown, CSV and LaTeX, plots, and an HTML page."""
    from vidcl.benchmark.comparison import DEFAULT_METRICS, check_metrics, find_runs, group_runs
    from vidcl.benchmark.report import write_report
    from vidcl.benchmark.tables import differences, markdown, summary
    from vidcl.config.loading import split_override

    groups, metrics = group_runs(find_runs(runs)), metric or DEFAULT_METRICS
    check_metrics(groups, metrics)
    control = dict(map(split_override, baseline or []))
    tables = {"table": summary(groups, metrics), "differences": differences(groups, metrics, control)}
    write_report(groups, tables, out)
    print(*(markdown(table) for table in tables.values() if table.rows), sep="\n")
    print(f"Tables, plots and report.html are in {out}")
