import csv
import json
import statistics

import pytest
from support import arguments, tiny_config

from vidcl.benchmark import sweep
from vidcl.benchmark.grid import parse_axes
from vidcl.benchmark.run import run

HOSTILE = r"=1+1 <script>x</script> | $\frac & 5%"


def test_axes():
    assert parse_axes(["seed=0,1", "train.milestones=[1,2],[3]", "regularizers=none,im+ewc"]) == {
        "seed": [0, 1],
        "train.milestones": [[1, 2], [3]],
        "regularizers": ["none", "im+ewc"],
    }


def test_runs_are_spread_over_the_visible_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    monkeypatch.setattr(sweep.torch.cuda, "device_count", lambda: 2)
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in sweep.environments(None)] == ["2", "5"]
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in sweep.environments(3)] == ["2", "5", "2"]


def test_shards_divide_a_sweep_and_finished_runs_are_skipped(vidcl, image_store, tmp_path):
    command = "sweep", *arguments(image_store, {"seed": "0,1"}), "--out", "grid"
    everything = vidcl(*command, "--dry-run").split()
    assert [vidcl(*command, "--dry-run", "--shard", f"{n}/2").strip() for n in (0, 1)] == everything
    vidcl(*command, "--shard", "1/2")
    finished = tmp_path / everything[1] / "results.json"
    written = finished.stat().st_mtime_ns
    assert "±" in vidcl(*command)
    assert finished.stat().st_mtime_ns == written


def test_a_bad_config_stops_a_sweep_before_any_run(vidcl, image_store, tmp_path):
    assert "icarl" in vidcl("sweep", *arguments(image_store, {"method": "er,icral"}), fails=True)
    assert not list(tmp_path.iterdir())


def test_a_report_averages_seeds_only_and_keeps_text_as_text(vidcl, video_store, tmp_path):
    accuracies = []
    for number, (size, seed) in enumerate([(12, 0), (12, 1), (12, 1), (6, 0)]):
        folder, results = run(tiny_config(video_store, {"memory.size": size, "seed": seed, "output": f"all/{number}"}))
        accuracies.append(results["final_accuracy"])
    results["data"]["split"] = results["split"] = results["classes"][0] = HOSTILE
    (folder / "results.json").write_text(json.dumps(results))
    vidcl("report", "all", "--out", "out")
    with (tmp_path / "out" / "table.csv").open() as file:
        small, large = csv.DictReader(file)
    assert (small["seeds"], large["seeds"], small["final_accuracy_std"]) == ("1", "2", "")
    assert float(large["final_accuracy_mean"]) == pytest.approx(statistics.mean(accuracies[:2]))
    assert float(large["final_accuracy_std"]) == pytest.approx(statistics.stdev(accuracies[:2]))
    assert small["split"] == f"'{HOSTILE}"
    assert r"\textbar{} \$\textbackslash{}frac \& 5\%" in (tmp_path / "out" / "table.tex").read_text()
    assert r"\<script\>x\</script\> \|" in (tmp_path / "out" / "table.md").read_text()
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<script" not in page
    assert page.count("<img") == page.count('src="data:image/') == 1 + 2 * (2 + 6)
    assert "Did you mean 'forgetting'" in vidcl("report", "all", "--metric", "forgeting", fails=True)
