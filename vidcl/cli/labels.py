"""`vidcl audit` and `suggest`."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from vidcl.cli.options import AsJson, Everything, FrameFolders, Model, Plugins, run_plugins
from vidcl.errors import InputError
from vidcl.progress import printable, say

if TYPE_CHECKING:
    from vidcl.api.auditing import Finding
    from vidcl.api.suggesting import Suggestion


def audit(
    model: Model,
    count: Annotated[int | None, Option(min=1, help="List the first so many clips, doubted or not.")] = None,
    as_json: AsJson = False,
    everything: Everything = False,
    plugins: Plugins = None,
) -> None:
    """List the learnt clips whose labels are likeliest to be wrong, and near copies. With --json, rank them all."""
    from vidcl.api.learner import Learner
    from vidcl.cli.printing import LISTED

    run_plugins(plugins)
    learner = Learner.load(model)
    findings = learner.audit()
    if as_json:
        _print_json(findings[:count])
    elif count:
        _print_section("Likeliest wrong labels first:", map(_finding_text, findings[:count]), None)
    else:
        _print_audit(findings, None if everything else LISTED)
    if learner.state.method.terms:
        say(
            f"Only the {len(findings)} clips in the memory were checked. The network was trained on them, so these "
            "scores are not held out, and a wrong label may pass."
        )
    elif seen := sum(not finding.held_out for finding in findings):
        say(f"The scores of {seen} clips are not held out, since their classes have too few separate recordings.")


def suggest(
    model: Model,
    pool: Annotated[list[Path], Argument(help="Videos, images, or folders of them, without labels.")],
    count: Annotated[int, Option(min=1, help="How many clips to suggest.")] = 20,
    form: Annotated[Path | None, Option("--csv", help="Also write a list to fill in and give to `learn`.")] = None,
    as_json: AsJson = False,
    frame_folders: FrameFolders = None,
    everything: Everything = False,
    plugins: Plugins = None,
) -> None:
    """List the unlabelled clips whose labels would teach a model most, and those that look like new classes."""
    from vidcl.api import intake, suggesting
    from vidcl.api.learner import Learner
    from vidcl.cli.printing import LISTED, capped

    if form:
        suggesting.check_new_form(form)
    rows = intake.unlabelled_rows(pool, frame_folders)
    run_plugins(plugins)
    survey = suggesting.survey(Learner.load(model).state, rows, count)
    if as_json:
        _print_json(survey.suggestions)
    else:
        _print_suggestions(survey.suggestions, survey.considered)
    if survey.learnt or survey.repeated:
        say(f"Left out: {survey.learnt} clips that are learnt already, and {survey.repeated} repeats.")
    if form and survey.suggestions:
        suggesting.write_form(form, survey.suggestions)
        say(f"Fill in the column 'label' of {form}, delete the rows that you skip, and give it to `vidcl learn`.")
    if survey.skipped:
        listed = capped((f"{path}: {cause}" for path, cause in survey.skipped.items()), None if everything else LISTED)
        raise InputError("\n  ".join([f"{len(survey.skipped)} clips could not be read:", *listed]))


def _print_json(records: Iterable["Finding | Suggestion"]) -> None:
    for record in records:
        print(json.dumps({name: value for name, value in asdict(record).items() if value is not None}))


def _print_section(title: str, lines: Iterable[str], limit: int | None) -> None:
    from vidcl.cli.printing import print_some

    if listed := list(lines):
        print(printable(title))
        print_some(listed, limit, "--all")


def _print_audit(findings: Sequence["Finding"], limit: int | None) -> None:
    contradicted = [each for each in findings if each.is_contradicted]
    doubted = [each for each in findings if each.suggested != each.label and not each.is_contradicted]
    repeats = {
        frozenset((each.id, each.copy_of.id)): f"{each.place} and {each.copy_of.place}: '{each.label}'"
        for each in findings
        if each.copy_of and not each.is_contradicted
    }
    print(
        f"Checked {len(findings)} clips: {len(contradicted)} have a near copy under another label, and "
        f"{len(doubted)} more look like another class."
    )
    _print_section("Near copies with different labels:", map(_finding_text, contradicted), limit)
    _print_section("Likeliest wrong labels first:", map(_finding_text, doubted), limit)
    _print_section("Near copies with the same label:", repeats.values(), limit)
    if contradicted or doubted:
        print("Look at these clips. Mend a label with `vidcl relabel`, or remove a clip with `vidcl forget`.")


def _finding_text(finding: "Finding") -> str:
    verdict = "" if finding.suggested == finding.label else f", looks like '{finding.suggested}'"
    text = f"{finding.place}: labelled '{finding.label}'{verdict} (doubt {finding.score:.0%})"
    return f"{text}; a copy of {copy.place}, labelled '{copy.label}'" if (copy := finding.copy_of) else text


def _print_suggestions(suggestions: Sequence["Suggestion"], considered: int) -> None:
    if not suggestions:
        print("The pool has no clip that is new to this model.")
        return
    print(f"Label these {len(suggestions)} of {considered} clips next.")
    known = (f"{each.path}: {each.label} {each.score:.0%}" for each in suggestions if not each.unknown)
    _print_section("The most useful first, with the model's guess:", known, None)
    for cluster, size in sorted({(each.cluster, each.cluster_size) for each in suggestions if each.cluster}):
        members = (each.path for each in suggestions if each.cluster == cluster)
        _print_section(f"New class {cluster}? {size} unknown clips of the pool look like these:", members, None)
    strays = (f"{each.path}: nearest {each.label}" for each in suggestions if each.unknown and not each.cluster)
    _print_section("Other unknown clips:", strays, None)
