import pytest

from vidcl import InputError
from vidcl.benchmark.grid import expand
from vidcl.config import load_config
from vidcl.config.loading import BUNDLED, overridden
from vidcl.encoders.transformers_models import TransformersModel
from vidcl.methods import METHODS, resolve


def test_overrides_are_typed():
    config = load_config("demo", ["train.lr=1e-3", "regularizers=im+ewc", "memory.size=2MB", "output=007"])
    assert (config.train.lr, config.regularizers, config.output) == (0.001, ["im", "ewc"], "007")
    assert (config.memory.size, config.memory.unit) == (2_000_000, "bytes")


def test_a_file_as_windows_saves_it_and_its_base(tmp_path):
    (tmp_path / "base.yaml").write_text("train:\n  epochs: 3\n  lr: 0.5\n")
    (tmp_path / "mine.yaml").write_bytes(b"\xef\xbb\xbfbase: base.yaml\r\ntrain:\r\n  lr: 1e-3\r\nmemory.size: 7\r\n")
    config = load_config(tmp_path / "mine.yaml")
    assert (config.name, config.train.epochs, config.train.lr, config.memory.size) == ("mine", 3, 0.001, 7)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("train:\n  epocs: 2", "'train.epocs'. Did you mean 'train.epochs'"),
        ("epochs: 2", "Did you mean 'train.epochs'"),
        ("seed: 1\nseed: 2", "'seed' is given twice"),
        ("train:\n  epochs: 0", "train.epochs"),
        ("train:\n  lr: .nan", "train.lr"),
        ("train:\n  epochs: yes", "train.epochs"),
        ("- a", "key: value"),
        ("base: bad.yaml", "circular"),
        ("seed: &a [*a]", "expands"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, text, cause):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_config(tmp_path / "bad.yaml")


@pytest.mark.parametrize(
    ("overrides", "fix"),
    [
        ("method=icral", "Did you mean 'icarl'"),
        ("regularizers=ewx", "Did you mean 'ewc'"),
        ("method=finetune regularizers=fea", "needs a memory"),
        ("method=finetune terms.im.target=buffer", "needs a memory"),
        ("method=finetune readout=nme", "readout=linear"),
        ("memory.selector=reservoir", "memory.selector=herding"),
        ("memory.size=0", "method=finetune"),
        ("method=er memory.selector=reservoir memory.size=1MB", "memory.unit=clips"),
        ("method=er memory.unit=clips_per_class", "memory.selector=random"),
        ("method=frozen regularizers=none readout=names", "model.text=true"),
        ("terms.der.weight=1", "terms.der=null"),
        ("terms.im.wieght=1", "Did you mean 'terms.im.weight'"),
        ("terms.im.weight=2", "at most 1"),
    ],
)
def test_a_senseless_combination_is_refused_with_the_fix(overrides, fix):
    with pytest.raises(InputError, match=fix):
        resolve(load_config("demo", overrides.split()))


def test_a_method_fills_in_only_what_the_config_leaves_out():
    assert resolve(load_config("paper/cifar100_er")).memory.selector == "reservoir"
    chosen = resolve(load_config("paper/cifar100_er", ["memory.selector=herding"]))
    assert chosen.memory.selector == "herding"
    assert resolve(chosen) == chosen


def test_overriding_the_method_brings_its_own_parts():
    trained = [name for name, method in METHODS.items() if method.terms]
    memories = {name: resolve(load_config("ucf101_icarl_im", {"method": name})).memory for name in trained}
    assert resolve(load_config("ucf101_icarl_im")).memory.selector == "energy"
    assert resolve(overridden(load_config("ucf101_icarl_im"), {"method": "icarl"})).memory.selector == "herding"
    assert resolve(load_config("demo", ["method=smile"])).memory.frames == 1
    assert resolve(load_config("demo", ["method=icarl", "memory.selector=energy"])).memory.selector == "energy"
    assert [memories[name].selector for name in ("icarl", "esr", "er")] == ["herding", "esr", "reservoir"]
    assert (memories["smile"].frames, memories["smile"].size) == (1, 2020)


def test_a_regulariser_that_is_overridden_away_takes_its_options_along(tmp_path):
    (path := tmp_path / "mine.yaml").write_text("regularizers: im+si\nterms: {im.weight: 0.2, si.strength: 3}")
    terms = resolve(load_config(path, ["regularizers=si"])).terms
    assert "im" not in terms
    assert terms["si"]["strength"] == 3
    with pytest.raises(InputError, match="terms.im has options"):
        resolve(load_config(path, ["regularizers=si", "terms.im.weight=0.1"]))


@pytest.mark.parametrize("path", sorted(BUNDLED.rglob("*.yaml")), ids=lambda path: path.stem)
def test_every_shipped_config_and_sweep_resolves_to_distinct_runs(path, monkeypatch):
    monkeypatch.setattr(TransformersModel, "defaults", lambda backbone: {})  # they would be downloaded
    runs = [(config.data.root, str(resolve(config).identity())) for config in expand(str(path), {})]
    assert runs
    assert len(set(runs)) == len(runs)
