"""A run belongs to the version of the user's code that made it."""

import json
import runpy
import sys

import pytest
from support import arguments, tiny_config

from vidcl import InputError
from vidcl.benchmark import sweep
from vidcl.benchmark.loggers import LOGGERS
from vidcl.benchmark.plugins import own_code
from vidcl.benchmark.run_folder import default_folder
from vidcl.config import load_config
from vidcl.methods import resolve
from vidcl.terms import TERMS

PLUGIN = """
from vidcl.terms import TERMS, Term

class Mine(Term):
    def loss(self, step):
        from my_lab.losses import penalty
        return penalty(step.main.logits)

TERMS["mine"] = Mine
"""
MINE = {"regularizers": "mine", "data.tasks": 1, "method": "finetune"}


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    (tmp_path / "my_lab").mkdir()
    (tmp_path / "my_lab/losses.py").write_text(
        "from .sizes import SCALE\npenalty = lambda z: SCALE * z.square().mean()"
    )
    (tmp_path / "my_lab/sizes.py").write_text("SCALE = 1\n")
    (tmp_path / "my_lab/plots.py").write_text("")
    (tmp_path / "mine.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path / "mine.py"
    TERMS.pop("mine", None)
    for name in [name for name in sys.modules if name.startswith("my_lab")]:
        del sys.modules[name]


def test_an_edit_gives_a_new_run_and_a_report_keeps_the_two_apart(vidcl, image_store, plugin, tmp_path):
    command = *arguments(image_store, MINE), "--plugin", plugin
    before = vidcl("sweep", *command, "--out", "runs", "--dry-run").strip()
    assert before in vidcl("train", *command)
    plugin.write_text(PLUGIN.replace("return ", "return 2 * "))
    after = vidcl("sweep", *command, "--out", "runs", "--dry-run").strip()
    assert after != before
    assert "other plugin code (mine.py)" in vidcl("train", *command, f"output={before}", fails=True)
    assert after in vidcl("train", *command)
    assert next((tmp_path / before / "plugins").glob("mine-*.py")).read_text() == PLUGIN
    assert vidcl("report", "runs").partition("\n\n")[0].count("mine.py") == 2
    owner = json.loads((tmp_path / before / "run.json").read_text())
    del owner["plugins"]  # as the first release wrote it
    (tmp_path / before / "run.json").write_text(json.dumps(owner))
    assert "Final accuracy" in vidcl("train", *command, f"output={before}")


def test_the_code_is_found_from_python_too_with_what_it_imports(image_store, plugin, tmp_path):
    runpy.run_path(str(plugin))
    config = resolve(tiny_config(image_store, MINE))
    code = own_code(config)
    assert sorted(source.name for source in code.values()) == ["losses.py", "mine.py", "sizes.py", "support.py"]
    plugin.write_bytes(PLUGIN.replace("\n", "\r\n").encode())
    assert own_code(config, [plugin]) == code
    (tmp_path / "my_lab/sizes.py").write_text("SCALE = 20\n")
    assert own_code(config).keys() != code.keys()


def test_only_what_can_change_a_result_names_a_folder(plugin, monkeypatch):
    config = resolve(load_config("demo", ["train.validate_every=1", "train.loggers=mine"]))
    assert default_folder(config, "data", own_code(config)).name == "demo-0f132ebf"  # as in the first release
    assert own_code(config, [plugin])  # it may have changed what is built in
    monkeypatch.setitem(LOGGERS, "mine", None)
    plugin.write_text(
        "from vidcl.benchmark.loggers import *\nLOGGERS['mine'] = type('A', (Logger,), {'log': lambda *_: 0})"
    )
    runpy.run_path(str(plugin))
    assert not own_code(config, [plugin])


def test_a_sweep_starts_no_run_once_a_plugin_has_been_edited(image_store, plugin, tmp_path, monkeypatch):
    class Finished:
        returncode = 0

        def __init__(self, folder, *_):
            started.append(folder)
            plugin.write_text(PLUGIN + "# edited\n")

        def poll(self):
            return 0

    started = []
    monkeypatch.setattr(sweep, "_start", Finished)
    runs = sweep.plan([tiny_config(image_store, {"seed": seed}) for seed in range(3)], tmp_path, [plugin])
    with pytest.raises(InputError, match="2 runs were not started"):
        sweep.run_all(runs, 1, [plugin])
    assert started == list(runs)[:1]
