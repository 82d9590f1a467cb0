"""`vidcl rename`, `relabel`, `forget`, `upgrade`, `undo` and `share`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, confirm

from vidcl.cli.changing import changing, existing
from vidcl.cli.options import Everything, Model, Overrides, Plugins

if TYPE_CHECKING:
    from vidcl.api.editing import Edit
    from vidcl.api.upgrading import Upgrade

CLIPS_HELP = "A file, a folder, a group, a clip's name or id, or a quoted pattern such as '*/day-3/*'; repeat for more."
DryRun = Annotated[bool, Option("--dry-run", help="Only show what would happen.")]
RETRAIN = "`vidcl upgrade` retrains it from its memory, which removes that trace."


def rename(
    model: Model,
    old: Annotated[str, Argument(help="A class of the model.")],
    new: Annotated[str, Argument(help="Its new name. If there is such a class, the two are merged.")],
    plugins: Plugins = None,
) -> None:
    """Rename a class, or merge it into another."""
    with changing(model, existing(model, plugins)) as learner:
        edit = learner.rename(old, new)
        learner.save(model)
    print(f"{'Merged' if edit.removed_classes else 'Renamed'} a class of {len(edit.clips)} clips.", end=" ")
    _print_result(model, len(learner.classes), edit)


def relabel(
    model: Model,
    label: Annotated[str, Argument(help="The class that the clips belong to.")],
    clips: Annotated[list[str], Option("--clips", help=CLIPS_HELP)],
    everything: Everything = False,
    plugins: Plugins = None,
) -> None:
    """Move learnt clips to another class. Their files are not needed."""
    with changing(model, existing(model, plugins)) as learner:
        edit = learner.relabel(clips, label)
        learner.save(model)
    _print_clips("Relabelled", edit, everything)
    _print_result(model, len(learner.classes), edit)
    if edit.trace:
        print(f"The model's trained weights still carry a trace of the old labels. {RETRAIN}")


def forget(
    model: Model,
    classes: Annotated[list[str] | None, Option("--class", help="A class and its clips; repeat for more.")] = None,
    clips: Annotated[list[str] | None, Option("--clips", help=CLIPS_HELP)] = None,
    pictures: Annotated[bool, Option("--pictures", help="All pictures, now and from now on.")] = False,
    history: Annotated[bool, Option("--history", help="Only the steps that could be undone.")] = False,
    retrain: Annotated[bool, Option("--retrain", help="Then train a trained model afresh from its memory.")] = False,
    dry_run: DryRun = False,
    yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False,
    everything: Everything = False,
    plugins: Plugins = None,
) -> None:
    """Remove classes or clips from a model, its history and the cache. This cannot be undone."""
    with changing(model, existing(model, plugins)) as learner:
        request = classes or (), clips or (), pictures, history
        if dry_run or (sys.stdin.isatty() and not yes):
            _print_clips("This would forget", learner.forget(*request, dry_run=True), everything)
            if dry_run:
                return
            confirm("It cannot be undone, and nor can any earlier step afterwards. Go on?", abort=True)
        edit = learner.forget(*request)
        if retrained := retrain and edit.trace:
            edit.accuracy_after = learner.upgrade().accuracy_after
        learner.save(model)
    _print_clips("Forgot", edit, everything)
    _print_result(model, len(learner.classes), edit)
    print(f"Its history {'and its pictures are' if pictures else 'is'} erased, so no step up to here can be undone.")
    if retrained:
        print("It was trained afresh from its memory, so its weights carry no trace of those clips.")
    elif edit.trace:
        print(
            "The model's trained weights still carry a trace of those clips. To remove it, run `vidcl upgrade`, which "
            "retrains from the memory, and then `vidcl forget --history`."
        )


def upgrade(
    model: Model,
    overrides: Overrides = None,
    config: Annotated[str | None, Option(help="The new recipe, such as `learn`. By default, the model's own.")] = None,
    data: Annotated[Path | None, Option(help="Labelled clips to compare the old and the new model on.")] = None,
    partial: Annotated[bool, Option("--partial", help="Go on although some clips have no pictures.")] = False,
    dry_run: DryRun = False,
    plugins: Plugins = None,
) -> None:
    """Rebuild a model on another encoder or recipe from the pictures that it holds."""
    from vidcl.config.loading import parse_overrides

    changes = parse_overrides(overrides or [])
    with changing(model, existing(model, plugins)) as learner:
        _print_upgrade(learner.upgrade(config, changes, data, partial))
        if not dry_run:
            learner.save(model)
    print(f"{model} is unchanged." if dry_run else f"{model} is upgraded. `vidcl undo` takes that back.")


def undo(model: Model, steps: Annotated[int, Option(min=1, help="How many changes to take back.")] = 1) -> None:
    """Take a model back to what it was before its last change. Repeat it to go further back."""
    from vidcl import model_folder

    changes = "update" if steps == 1 else f"{steps} updates"
    classes = model_folder.undo(model, steps)["classes"]
    print(f"{model} is as it was before its last {changes}, with {len(classes)} classes.")


def share(
    model: Model, copy: Annotated[Path, Argument(help="A new folder for the copy.")], plugins: Plugins = None
) -> None:
    """Copy a model for others, without its pictures, the names of its files or its history."""
    existing(model, plugins)().share(copy)
    print(f"{copy} predicts and learns like {model}. It holds features of the clips, but no pictures or file names.")


def _print_clips(verb: str, edit: "Edit", everything: bool) -> None:
    from vidcl.cli.printing import LISTED, capped, print_some

    limit = None if everything else LISTED
    print(f"{verb} {len(edit.clips)} clips{':' if edit.clips else '.'}")
    print_some((f"{clip.place} ({clip.label or 'unlabelled'})" for clip in edit.clips), limit, "--all")
    if edit.removed_classes:
        print(f"These classes go with them: {', '.join(capped(edit.removed_classes, limit))}")
    if edit.unnamed:
        print(f"The model does not know the names of {edit.unnamed} older clips. Give their files to reach them.")


def _percent(accuracy: float | None) -> str:
    return "not known" if accuracy is None else f"{accuracy:.1f}%"


def _print_result(model: Path, classes: int, edit: "Edit") -> None:
    print(f"{model} has {classes} classes.")
    if edit.accuracy_after is not None:
        print(f"Accuracy: {_percent(edit.accuracy_before)} before, {_percent(edit.accuracy_after)} now")
        print(f"Measured on {edit.basis}.")


def _print_upgrade(result: "Upgrade") -> None:
    print(f"Rebuilt from the pictures of {result.clips} clips.")
    if result.left_behind:
        print(f"{result.left_behind} clips had no pictures, and are left behind. They can be learnt again from files.")
    if result.unlabelled_left_behind:
        print(f"{result.unlabelled_left_behind} unlabelled clips are left behind. Give them to `learn` again.")
    sides = {
        "before": (result.accuracy_before, result.basis_before, result.held_out_before),
        "after": (result.accuracy_after, result.basis_after, result.held_out_after),
    }
    for when, (accuracy, basis, held_out) in sides.items():
        if held_out:
            accuracy, basis = held_out.mean_class_accuracy, f"the {held_out.clips} clips given"
        how = "; --data measures it" if accuracy is None else f", on {basis}"
        print(f"Held-out accuracy {when}: {_percent(accuracy)}{how}.", flush=True)
