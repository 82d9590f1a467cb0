"""Quick checks of the declared versions. `make test-lowest` runs the whole suite on the lowest ones."""

import tomllib

import pytest
from packaging.requirements import Requirement
from support import ROOT
from timm.models._hub import has_hf_hub

KNOWN_TO_FAIL = [
    ("timm", "1.0.20"),  # it imports names that huggingface_hub 2 no longer has, and then cannot download
    ("filelock", "4.0.12"),  # it takes a live writer's lease when two hosts' clocks differ
    ("h5py", "3.14.0"),  # it stamps files with the time, so equal memories get different names
    ("transformers", "5.3.0"),  # its X-CLIP layers return tuples
]


@pytest.mark.parametrize(("name", "version"), KNOWN_TO_FAIL)
def test_releases_that_are_known_to_fail_are_ruled_out(name, version):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    allowed = {requirement.name: requirement.specifier for requirement in map(Requirement, project["dependencies"])}
    assert version not in allowed[name]


def test_timm_can_use_the_installed_hub_client():
    assert has_hf_hub()
