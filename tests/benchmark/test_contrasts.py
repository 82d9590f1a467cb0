"""Reports on results whose figures are set by hand."""

import copy
import csv
import json

import pytest
from scipy import stats
from support import ROOT

from vidcl import InputError
from vidcl.benchmark import tables
from vidcl.benchmark.comparison import group_runs, metrics_of
from vidcl.config.loading import merge

RELEASED = json.loads((ROOT / "tests/formats/v1/run/results.json").read_text())
METRICS = ["final_accuracy", "forgetting"]


@pytest.fixture
def add(tmp_path):
    def write(accuracy, settings, **fields):
        results = copy.deepcopy(RELEASED) | {"final_accuracy": accuracy, "forgetting": accuracy / 10} | fields
        results["config"] = merge(
            results["config"] | {"regularizers": [], "terms": settings.get("terms", {"ce": {}})}, settings
        )
        (folder := tmp_path / f"run{len(list(tmp_path.iterdir()))}").mkdir()
        (folder / "results.json").write_text(json.dumps(results))
        return folder

    return write


def test_a_report_marks_the_best_and_pairs_differences_by_seed(add, vidcl, tmp_path):
    scores = {"icarl": [60, 70, 80], "replay": [62, 73, 82.5, 99]}
    for method, accuracies in scores.items():
        for seed, accuracy in enumerate(accuracies):
            add(accuracy, {"method": method, "seed": seed})
    printed = vidcl("report", ".", "--out", "out", "--baseline", "method=icarl")
    icarl, replay = printed.splitlines()[2:4]
    assert "| 70.0 ± 10.0" in icarl and "**7.0 ± 1.0**" in icarl and "**79.1 ± 15.7**" in replay
    assert RELEASED["config"]["model"]["backbone"] in icarl
    (row,) = csv.DictReader((tmp_path / "out/differences.csv").read_text().splitlines())
    low, high = stats.ttest_rel(scores["replay"][:3], scores["icarl"]).confidence_interval()
    assert (row["row"], row["control"], row["pairs"]) == ("replay", "icarl", "3")
    assert float(row["final_accuracy_difference"]) == pytest.approx((low + high) / 2)
    assert float(row["final_accuracy_margin"]) == pytest.approx((high - low) / 2)
    assert r"\textbf{+2.5 $\pm$ 1.2}" in (tmp_path / "out/differences.tex").read_text()
    header = r"Backbone & Epochs & Seeds & Final accuracy $\uparrow$ & Forgetting $\downarrow$"
    assert header in (tmp_path / "out/table.tex").read_text()
    assert [path.read_bytes()[:4] for path in (tmp_path / "out").glob("*.pdf")] == [b"%PDF"] * 3


def test_a_row_is_compared_only_with_its_like(add):
    folders = [
        add(size + gain, {"method": method, "memory.size": size, "data.tasks": tasks})
        for size, tasks in [(10, 2), (20, 2), (30, 4)]
        for method, gain in [("icarl", 0), ("replay", 1)]
    ]
    groups = group_runs([*folders, add(5, {"method": "bic", "data.tasks": 2}, classes=RELEASED["classes"][::-1])])
    assert [row.figures[0].value for row in tables.differences(groups, METRICS, {"method": "icarl"}).rows] == [1] * 3
    assert [row.figures[0].value for row in tables.summary(groups, METRICS).rows if row.figures[0].marked] == [21, 31]
    assert [row.figures[0].value for row in tables.differences(groups, METRICS, {}).rows] == [-11, -1, -1, -10]
    with pytest.raises(InputError, match="bic, icarl, replay"):
        tables.differences(groups, METRICS, {"method": "der"})


def test_orders_are_averaged_only_where_each_seed_has_its_own(add):
    paired = [add(50, {"seed": seed, "data.class_order_seed": seed}) for seed in range(2)]
    assert [len(group.runs) for group in group_runs(paired)] == [2]
    crossed = [add(50, {"seed": seed, "data.class_order_seed": 1 - seed}) for seed in range(2)]
    assert [group.settings["data.class_order_seed"] for group in group_runs(paired + crossed)] == ["0", "1"]


def test_a_row_shows_the_settings_that_its_method_reads(add):
    folders = [
        add(1, {"method": "finetune", "memory.selector": "energy"}, memory_clips=0),
        add(2, {"method": "frozen", "terms": {}}),
        add(3, {"method": "icarl", "memory.selector": "herding"}),
        add(4, {"method": "replay", "memory.selector": "random", "terms.ce.extra": 1}),
        add(5, {"method": "replay", "memory.selector": "random"}),
    ]
    groups = group_runs(folders)
    assert [group.settings["memory.selector"] for group in groups] == ["", "", "herding", "random", "random"]
    assert [bool(group.settings["train.epochs"]) for group in groups] == [True, False, True, True, True]
    assert [group.label for group in groups[3:]] == ["replay", "replay, terms.ce.extra=1"]


def test_every_metric_is_there_for_every_readout():
    metrics = metrics_of(RELEASED)
    for name, readout in RELEASED["readouts"].items():
        assert {metric: metrics[f"{name}.{metric}"] for metric in readout["metrics"]} == readout["metrics"]
        assert metrics[f"{name}.task.1"] == readout["accuracy_matrix"][-1][0]
