"""`vidcl learn`, `predict`, `evaluate`, `calibrate`, `export` and `inspect`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from vidcl.cli.changing import changing
from vidcl.cli.options import (
    AsJson,
    Data,
    EventWindow,
    Everything,
    FrameFolders,
    MinLength,
    Model,
    Overrides,
    Plugins,
    Threshold,
    chosen,
    run_plugins,
)
from vidcl.errors import InputError

if TYPE_CHECKING:
    from vidcl.api.learner import Learner

FalseAlarms = Annotated[
    float | None,
    Option(min=0, max=0.5, help="The share of known clips that may be flagged as unknown, such as 0.05."),
]


def load_learner(model: Path, plugins: list[Path] | None, false_alarms: float | None) -> "Learner":
    from vidcl.api.learner import Learner

    run_plugins(plugins)
    return Learner.load(model, {} if false_alarms is None else {"false_alarms": false_alarms})


def learn(
    model: Annotated[Path, Argument(help="The model folder, which is made if it is new.")],
    data: Annotated[
        str | None, Argument(help="Class folders, or a CSV or .xlsx file with the columns path and label.")
    ] = None,
    overrides: Overrides = None,
    names: Annotated[
        list[str] | None, Option("--name", help="A class to learn from its name alone; repeat for more.")
    ] = None,
    relabel: Annotated[bool, Option("--relabel", help="Let clips that were learnt before take these labels.")] = False,
    unlabelled: Annotated[
        list[Path] | None,
        Option("--unlabelled", exists=True, help="Clips without labels, to learn from too."),
    ] = None,
    background: Annotated[
        bool, Option("--background", help="Learn what lies between the list's segments as background.")
    ] = False,
    config: Annotated[str | None, Option(help="The recipe of a new model: a YAML file or a bundled name.")] = None,
    frame_folders: FrameFolders = None,
    everything: Everything = False,
    plugins: Plugins = None,
) -> None:
    """Teach a model new classes, or more clips of those that it knows."""
    from vidcl import model_folder
    from vidcl.cli.printing import LISTED, print_update
    from vidcl.config.loading import load_config, parse_overrides

    if (names or unlabelled) and data and "=" in data and not Path(data).exists():  # the data may then be left out
        overrides, data = [data, *(overrides or [])], None
    if data is None and not names and not unlabelled:
        raise InputError("There is nothing to learn. Give a folder or a list of clips, or --name.")
    if data is not None and not Path(data).exists():
        raise InputError(f"{data}: no such file or folder.")
    changes = parse_overrides(overrides or [])
    model_folder.check_writable(model)
    run_plugins(plugins)

    def open_learner() -> "Learner":
        from vidcl.api.learner import DEFAULT_RECIPE, Learner
        from vidcl.engine.saving import check_same_recipe
        from vidcl.methods import resolve

        if not model_folder.is_model(model):
            return Learner(config or DEFAULT_RECIPE, changes)
        learner = Learner.load(model, changes)
        if config:
            check_same_recipe(learner.config, resolve(load_config(config, changes)))
        return learner

    with changing(model, open_learner) as learner:
        before = learner.state
        update = learner.learn(data, frame_folders, names or (), relabel, unlabelled or (), background)
        if learner.state is not before:
            learner.save(model)
    print_update(model, update, len(learner.classes), None if everything else LISTED)
    if update.skipped:
        hint = " With --relabel, clips that the model knows take their new labels." * bool(update.other_labels)
        raise InputError(f"{len(update.skipped)} clips were skipped. The others were learnt, or known already.{hint}")


def predict(
    model: Model,
    files: Annotated[list[Path], Argument(help="Videos, images, or folders of them.")],
    as_json: AsJson = False,
    top_k: Annotated[int, Option(min=1, help="How many classes to list.")] = 3,
    window: Annotated[float | None, Option(help="Give a timeline: a prediction for each so many seconds.")] = None,
    nearest: Annotated[int, Option(min=0, help="How many of the most alike stored clips to name.")] = 0,
    frame_folders: FrameFolders = None,
    everything: Everything = False,
    false_alarms: FalseAlarms = None,
    plugins: Plugins = None,
) -> None:
    """Classify files."""
    from vidcl.cli.printing import LISTED, capped, prediction_text

    failures = []
    for prediction in load_learner(model, plugins, false_alarms).predictions(
        files, top_k, window, frame_folders, nearest
    ):
        if prediction.error:
            failures.append(f"{prediction.path}: {prediction.error}")
        else:
            fields = {name: value for name, value in asdict(prediction).items() if value is not None}
            print(json.dumps(fields) if as_json else prediction_text(prediction), flush=True)
    if failures:
        listed = capped(failures, None if everything else LISTED)
        raise InputError("\n  ".join([f"{len(failures)} clips could not be read:", *listed]))


def evaluate(
    model: Model,
    data: Data,
    html: Annotated[Path | None, Option(metavar="PAGE", help="Write a page with pictures of the wrong clips.")] = None,
    as_json: AsJson = False,
    events: Annotated[bool, Option("--events", help="Score `detect` against a list of segments.")] = False,
    window: EventWindow = None,
    min_length: MinLength = None,
    threshold: Threshold = None,
    frame_folders: FrameFolders = None,
    everything: Everything = False,
    false_alarms: FalseAlarms = None,
    plugins: Plugins = None,
) -> None:
    """Measure a model's accuracy on labelled files that it has not learnt from."""
    from vidcl.cli.event_printing import report_event_scores
    from vidcl.cli.printing import LISTED, print_evaluation

    detecting = chosen(window=window, min_length=min_length, threshold=threshold)
    if events and html:
        raise InputError("--html shows wrong clips, and does not go with --events.")
    if events:
        scores = load_learner(model, plugins, false_alarms).evaluate_events(data, **detecting)
        return report_event_scores(scores, as_json, None if everything else LISTED)
    if detecting:
        raise InputError("--window, --min-length and --threshold go with --events.")
    evaluation = load_learner(model, plugins, false_alarms).evaluate(data, frame_folders, html)
    if as_json:
        print(json.dumps(asdict(evaluation)))
    else:
        print_evaluation(evaluation, None if everything else LISTED)
        if html:
            print(f"Wrote {html}.")
    if evaluation.skipped:
        raise InputError(f"{len(evaluation.skipped)} clips could not be read, and are not counted.")


def calibrate(
    model: Model,
    data: Data,
    frame_folders: FrameFolders = None,
    everything: Everything = False,
    false_alarms: FalseAlarms = None,
    plugins: Plugins = None,
) -> None:
    """Fit a model's scores, and its threshold for unknown clips, to labelled files that it has not learnt from."""
    from vidcl.cli.printing import LISTED, print_evaluation

    learner = load_learner(model, plugins, false_alarms)
    evaluation = learner.calibrate(data, frame_folders)
    learner.save(model)
    print_evaluation(evaluation, None if everything else LISTED)
    print(f"{model} is calibrated on them until its next update.")
    if evaluation.skipped:
        raise InputError(f"{len(evaluation.skipped)} clips could not be read. The model is calibrated on the others.")


def export(
    model: Model,
    out: Annotated[Path, Argument(help="A .onnx file, or .pt2 for torch.export.")],
    false_alarms: FalseAlarms = None,
    plugins: Plugins = None,
) -> None:
    """Write the model, with its preprocessing and readout, for use without vidcl."""
    difference = load_learner(model, plugins, false_alarms).export(out)
    print(f"Wrote {out}. On test inputs its probabilities are within {difference:.1e} of the model's.")


def inspect(
    path: Annotated[Path, Argument(help="A clip store, a model folder or a run.")],
    sheet: Annotated[Path | None, Option(help="Draw a few clips of each class into this PNG file.")] = None,
    everything: Everything = False,
    verify: Annotated[bool, Option("--verify", help="Read every stored byte and check it.")] = False,
    clips: Annotated[bool, Option("--clips", help="List the clips that a model has learnt.")] = False,
    as_json: Annotated[bool, Option("--json", help="List them as JSON, one object a line.")] = False,
) -> None:
    """Describe a store or a model."""
    from vidcl.cli.inspection import inspect_path, list_clips

    if clips or as_json:
        list_clips(path, as_json)
    else:
        inspect_path(path, sheet, everything, verify)
