"""How much accuracy an upgrade from a model's pictures loses against learning afresh from the videos.

    python tools/benchmarks/upgrade_accuracy.py FOLD.csv ... [--old learn_light] [--new learn] [--budget 10MB]

Each list has a train and a test split, and the figures are means over the lists. `--budget` adds a row in which the
pictures have less room than the clips need.
"""

import argparse
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from vidcl import Learner


def measure(data: Path, old: str, new: str, budgets: list[str]) -> dict[str, tuple[float, int, float]]:
    """For each row: the test accuracy, the clips that the model was built from, and the KB of pictures a clip."""
    afresh = Learner(new, {"memory.pictures": 0}).learn(data)
    assert afresh.held_out
    rows = {f"{new}, from the videos": (afresh.held_out.accuracy, afresh.clips, 0.0)}
    for budget in budgets:
        learner = Learner(old, {"memory.pictures": budget})
        before = learner.learn(data)
        assert before.held_out
        rows[f"{old}, from the videos"] = before.held_out.accuracy, before.clips, 0.0
        size = sum(file.nbytes for file in learner.state.pictures.files)
        kept = learner.upgrade(new).clips
        accuracy = learner.evaluate(data).accuracy
        rows[f"{old} upgraded to {new}, {budget} of pictures"] = accuracy, kept, size / kept / 1e3
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lists", type=Path, nargs="+")
    parser.add_argument("--old", default="learn_light")
    parser.add_argument("--new", default="learn")
    parser.add_argument("--budget", action="append", default=["500MB"])
    arguments, results = parser.parse_args(), defaultdict(list)
    for data in arguments.lists:
        for name, row in measure(data, arguments.old, arguments.new, arguments.budget).items():
            results[name].append(row)
    print("| Model | Accuracy | Of each list | Clips | KB a clip |\n|---|---|---|---|---|")
    for name, rows in results.items():
        accuracy, clips, size = map(fmean, zip(*rows, strict=True))
        print(f"| {name} | {accuracy:.1f} | {' '.join(f'{row[0]:.1f}' for row in rows)} | {clips:.0f} | {size:.0f} |")


if __name__ == "__main__":
    main()
