"""Draw docs/result.png from generated videos: the default recipe's predictions, and the two runs of `make demo`."""

import tempfile
from pathlib import Path

from matplotlib.figure import Figure, SubFigure

from vidcl import Learner, read_clip
from vidcl.benchmark.run import run
from vidcl.config import load_config
from vidcl.data.generated import write_samples

PICTURE = Path(__file__).parents[1] / "docs" / "result.png"
RUNS = {"iCaRL + IM": {}, "finetuning": {"method": "finetune", "regularizers": "none"}}
KNOWN, UNKNOWN = "#1b6e3c", "#a3540b"


def draw_predictions(figure: SubFigure, folder: Path) -> None:
    write_samples(folder)
    learner = Learner()
    files = [folder / "held-out" / name / "1.mp4" for name in ("red disc", "green bar", "blue disc")]
    figure.suptitle("vidcl learn: a new class, without the old videos", fontweight="bold")
    for month, row in zip(("january", "february"), figure.subplots(2, len(files)), strict=True):
        learner.learn(folder / month)
        row[0].set_ylabel(f"after {month.title()}")
        for axes, file, prediction in zip(row, files, learner.predict(files), strict=True):
            axes.imshow(read_clip(file, 1)[0].permute(1, 2, 0), interpolation="bicubic")
            verdict = "unknown" if prediction.unknown else f"{prediction.label}, {prediction.score:.0%}"
            axes.set_xlabel(verdict, color=UNKNOWN if prediction.unknown else KNOWN, fontsize=11)
            axes.set(xticks=[], yticks=[])


def draw_runs(figure: SubFigure) -> None:
    axes = figure.subplots()
    figure.suptitle("vidcl train: finetuning forgets", fontweight="bold")
    for (name, changes), colour in zip(RUNS.items(), (KNOWN, UNKNOWN), strict=True):
        _, results = run(load_config("demo", changes))
        tasks = range(1, len(results["accuracy_curve"]) + 1)
        axes.plot(tasks, results["accuracy_curve"], "o-", color=colour, label=name)
        axes.set(xticks=tasks)
    axes.set(xlabel="tasks learnt", ylabel="accuracy on all classes so far (%)", ylim=(0, 105))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower left")


def main() -> None:
    figure = Figure((10, 3.6), dpi=90, layout="constrained")
    grid = figure.add_gridspec(1, 2, width_ratios=(3, 2), wspace=0.06)
    left, right = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    with tempfile.TemporaryDirectory() as folder:
        draw_predictions(left, Path(folder))
    draw_runs(right)
    figure.savefig(PICTURE)


if __name__ == "__main__":
    main()
