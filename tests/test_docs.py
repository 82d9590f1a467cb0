import json
import re
import runpy
import shlex

import pytest
import torch
from safetensors.torch import load_file
from support import ROOT, arguments

from vidcl.config import Config
from vidcl.config.loading import flatten
from vidcl.memory.selectors import SELECTORS
from vidcl.methods import METHODS
from vidcl.models.backbones import BACKBONES
from vidcl.terms import TERMS

PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}


def page(name):
    return PAGES[ROOT / "docs" / name]


def test_the_plugin_example_works_as_printed(vidcl, video_store, tmp_path):
    code, command = re.findall(r"```(?:python|bash)\n(.*?)```", page("extending.md"), re.S)[:2]
    (tmp_path / "mine.py").write_text(code)
    try:
        vidcl("train", *arguments(video_store, {"output": "mine"}), *shlex.split(command)[3:])
    finally:
        del TERMS["logit_penalty"], SELECTORS["most_confident"]
    vidcl("train", *arguments(video_store, {"output": "plain", "regularizers": "im"}))
    assert (
        json.loads((tmp_path / "mine" / "results.json").read_text())["config"]["terms"]["logit_penalty"]["weight"]
        == 0.02
    )
    mine, plain = (load_file(next((tmp_path / name / "model").glob("state-*"))) for name in ("mine", "plain"))
    assert not torch.equal(mine["network/head/weight"], plain["network/head/weight"])
    assert "6 classes" in vidcl("inspect", "mine")


def test_the_teacher_and_the_encoder_work_as_printed(vidcl, image_store, tmp_path):
    blocks = re.findall(r"```(?:python|bash)\n(.*?)```", page("extending.md"), re.S)
    code = [block for block in blocks if "Taught" in block or "ColourGrid" in block]
    (tmp_path / "mine.py").write_text("\n".join(["from vidcl.terms import TERMS", *code]))
    command = next(block for block in blocks if "backbone=colour_grid" in block)
    try:
        vidcl("train", *arguments(image_store, {"output": "mine"}), *shlex.split(command)[3:])
    finally:
        del TERMS["soft_targets"], BACKBONES["colour_grid"]
    assert "loss/soft_targets" in (tmp_path / "mine" / "log.jsonl").read_text()


def test_every_setting_method_and_term_is_documented():
    keys = {key.rpartition(".")[2] for key in flatten(Config().model_dump())}
    assert not {key for key in keys if f"`{key}`" not in page("configuration.md") + page("memory.md")}
    assert not {name for name in [*METHODS, *TERMS] if f"`{name}`" not in page("methods.md")}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[path]):
        target = (path.parent / file).resolve() if file else path
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", PAGES[target], re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_api_reference_is_up_to_date():
    written = runpy.run_path(str(ROOT / "tools" / "api_reference.py"))["page"]()
    assert page("api.md") == written, "Run tools/api_reference.py."
