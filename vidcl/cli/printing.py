"""What the commands print."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vidcl.data.origins import place
from vidcl.data.store import Store
from vidcl.progress import printable

if TYPE_CHECKING:
    from vidcl.api.evaluation import Evaluation
    from vidcl.api.prediction import Prediction
    from vidcl.api.updating import Update

LISTED = 20
CLASSES_LISTED = 200  # in results, where a line a class is what was asked for


def size_text(size: float) -> str:
    return f"{size / 1e9:.2f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} KB"


def counts_text(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())


def capped(items: Iterable[str], limit: int | None, see_all: str = "--all") -> list[str]:
    """The first `limit` items, each kept to one line, and then how to see the others."""
    listed = list(items)
    shown = [printable(item) for item in listed[:limit]]
    if more := len(listed) - len(shown):
        shown.append(f"and {more} more, which `{see_all}` lists")
    return shown


def print_some(lines: Iterable[str], limit: int | None, see_all: str = "vidcl inspect --all") -> None:
    for line in capped(lines, limit, see_all):
        print(f"  {line}")


def print_remarks(notes: Mapping[str, int], skipped: Mapping[str, str], limit: int | None) -> None:
    print_some((f"{count} {note}" for note, count in notes.items() if count), limit, "--all")
    print_some((f"skipped {name}: {cause}" for name, cause in skipped.items()), limit, "--all")


def print_store(store: Store, limit: int | None = LISTED) -> None:
    summary, meta = store.summary(), store.meta
    print(f"{store.path.parent}: {summary['source']}, split: {summary['split']}")
    print(f"{summary['classes']} classes; clips: {counts_text(summary['clips'])}")
    print(f"{store.index['frames'].sum()} frames in {size_text(store.nbytes)}")
    notes = meta["notes"] | {"segments clamped to the end of their video": len(meta["clamped"])}
    print_some((f"{count} {note}" for note, count in notes.items() if count), limit)
    if summary["missing"]:
        present = {store.classes[label] for label in set(store.index["label"].tolist())}
        absent = summary["listed_classes"] - len(present)
        print(f"A partial copy. Listed but not found: {counts_text(summary['missing'])}; {absent} classes wholly.")
        missing = {n: +Counter({s: c.get(n, 0) for s, c in meta["missing"].items()}) for n in store.classes}
        shown = sorted((name for name in store.classes if missing[name]), key=lambda name: name not in present)
        print_some((f"{name} lacks {counts_text(missing[name])}" for name in shown), limit)
    if meta["unreadable"]:
        print("Could not be read:")
        print_some((f"{name}: {cause}" for name, cause in meta["unreadable"].items()), limit)


def print_results(folder: Path, results: Mapping[str, Any]) -> None:
    data, shared = results["data"], results["data"]["shared_with_train"]
    print(f"Accuracy (%) on each task, after each task; {results['readout']} readout:")
    for task, row in enumerate(results["accuracy_matrix"], 1):
        print(f"{task:4d} |", *(f"{accuracy:5.1f}" for accuracy in row))
    for name, scores in sorted(results["readouts"].items(), key=lambda item: item[0] != results["readout"]):
        print(
            f"Final accuracy {scores['final_accuracy']:.1f}%, forgetting {scores['forgetting']:.1f} ({name} readout); "
            f"{scores['metrics']['average_incremental_accuracy']:.1f}% averaged over the steps"
        )
    print(f"Data: {data['source']}{', a partial copy' if data['partial'] else ''}; split: {data['split']}")
    print(
        f"Evaluated on {data['test_clips']} clips ({data['evaluated_on']}); {shared['test_clips']} of them come from "
        f"{shared['source_videos']} source videos that also gave training clips"
    )
    if (pretraining := results.get("pretraining_data", "none")) != "none":
        overlap = ". Kinetics shares classes with the usual video benchmarks" if "Kinetics" in pretraining else ""
        print(f"Backbone: {results['config']['model']['backbone']}; pretraining data: {pretraining}{overlap}")
    if clips := results["memory_clips"]:
        everything = ", which is every training clip" if results["memory_holds_all_clips"] else ""
        each = size_text(results["memory_bytes"] / clips)
        print(f"Memory: {clips} clips{everything}, {size_text(results['memory_bytes'])} ({each} a clip)")
    print(f"{results['seconds']:.0f} s, {results['train_clips_per_second']:.1f} training clips a second")
    print(f"Results, plots and the model are in {folder}")


def print_evaluation(evaluation: "Evaluation", limit: int | None = LISTED) -> None:
    over_classes = f"{evaluation.mean_class_accuracy:.1f}% as a mean over classes"
    print(f"Accuracy {evaluation.accuracy:.1f}% on {evaluation.clips} clips; {over_classes}")
    per_class = (f"{accuracy:5.1f}% {name}" for name, accuracy in evaluation.per_class.items())
    print_some(per_class, limit and CLASSES_LISTED, "--all")
    if evaluation.mistakes:
        print("Confusions:")
        print_some((f"{c.clips} of {c.label} taken for {c.predicted}" for c in evaluation.confusions), limit, "--all")
        print("Wrong clips, the surest first:")
        wrong = (
            f"{place(m.path or m.name, m.start, m.end)}: {m.label}, taken for {m.predicted} ({m.score:.0%})"
            for m in evaluation.mistakes
        )
        print_some(wrong, limit, "--all")
    if evaluation.seen_in_training:
        print(f"Left out: {evaluation.seen_in_training} clips that the model has learnt from")
    if evaluation.other_classes:
        counts = (f"{count} {name}" for name, count in evaluation.other_classes.items())
        print(f"Not in the accuracy, as the model lacks their classes: {', '.join(capped(counts, limit))}")
    if evaluation.false_alarms is not None:
        print(f"False alarms: {evaluation.false_alarms:.1f}% of {evaluation.clips} known clips are flagged as unknown")
    if evaluation.unknown_missed is not None:
        print(f"Misses: {evaluation.unknown_missed:.1f}% of {evaluation.unknown_clips} unknown clips are not flagged")
    print_remarks(evaluation.notes, evaluation.skipped, limit)


def print_update(folder: Path, update: "Update", classes: int, limit: int | None = LISTED) -> None:
    print(f"Learnt {update.clips} clips. {folder} has {classes} classes.")
    changes = {"New": update.new_classes, "More clips of": update.extended_classes, "Emptied": update.emptied_classes}
    for title, names in changes.items():
        if names:
            print(f"{title}: {', '.join(capped(names, limit and CLASSES_LISTED))}")
    counts = {
        "clips relabelled": update.relabelled,
        "unlabelled clips added": update.unlabelled,
        "clips known already, not counted again": update.repeated,
        "of those had no pictures in the model, and have now": update.pictured,
    }
    print_remarks(counts | update.notes, update.skipped, limit)
    if update.dropped:
        lost = (f"{count} of {name}" for name, count in update.dropped.items())
        print(f"The memory is full, so the largest classes lost clips: {', '.join(capped(lost, limit))}.")
        print("To keep them, give them again with a larger memory.size.")
    if update.old_after is not None:
        before = "" if update.old_before is None else f"{update.old_before:.1f}% before, "
        print(f"Old classes: {before}{update.old_after:.1f}% now")
    if update.new_accuracy is not None:
        print(f"New classes: {update.new_accuracy:.1f}%")
    if update.old_after is not None or update.new_accuracy is not None:
        print(f"Measured on {update.basis}.")
    elif update.clips:
        print("This model holds too few recordings to judge its classes on. Use `vidcl evaluate`.")
    for sentence in update.advice:
        print(printable(sentence))
    if update.trace:
        print("Its trained weights still carry a trace of the old labels. `vidcl upgrade` retrains it from its memory.")
    if update.first_pictures:
        print(
            "This model now holds pictures of its clips, so that `vidcl upgrade` can rebuild it when the videos are "
            "gone. `vidcl share` makes a copy without them, and `vidcl forget --pictures` removes them for good."
        )
    if update.held_out:
        print("On the val and test clips given:")
        print_evaluation(replace(update.held_out, skipped={}), limit)  # those are among the update's


def prediction_text(prediction: "Prediction") -> str:
    when = "" if prediction.end is None else f" {prediction.start:.1f}-{prediction.end:.1f} s"
    ranked = ", ".join(f"{entry['label']} {entry['score']:.0%}" for entry in prediction.top)
    line = f"{prediction.path}{when}: {'unknown; nearest: ' if prediction.unknown else ''}{ranked}"
    alike = (f"  like {place(n.path, n.start, n.end)} ({n.label}, {n.distance:.2f})" for n in prediction.nearest or ())
    return "\n".join(map(printable, [line, *alike]))
