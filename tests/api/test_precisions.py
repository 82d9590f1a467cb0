"""The recipes learn and learn_fast in int8, bf16 and fp32, on tiny random networks."""

import pytest
import torch
from months import JANUARY, SMALL, month
from tiny_transformers import publish

from vidcl import InputError, Learner, hardware, read_clip
from vidcl.data.augmentation import resize

needs_int8 = pytest.mark.skipif(not hardware.cpu_has_int8(), reason="needs VNNI")
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def xclip(tmp_path_factory):
    return (folder := tmp_path_factory.mktemp("xclip")), publish("xclip", folder)


@pytest.fixture(scope="module")
def recipes(xclip):
    subject = {"model.backbone": "test_vit", "model.scene": str(xclip[0]), "model.pretrained": False}
    subject |= {"model.size": 112, "model.segments": 12, "model.keyframes": 2, "memory.pictures": 0}
    return {
        "learn": subject | {"train.device": "cpu"},
        "learn_fast": {"model.backbone": str(xclip[0]), "train.device": "cpu"},
    }


@pytest.mark.parametrize("precision", ["fp32", "bf16", pytest.param("int8", marks=needs_int8)])
@pytest.mark.parametrize("recipe", ["learn", "learn_fast"])
def test_the_working_copy_gives_the_features_of_the_saved_encoder(recipes, shapes, recipe, precision):
    if precision == "bf16" and not hardware.cpu_has_bf16():
        pytest.skip("needs bf16")
    state = Learner(recipe, recipes[recipe] | {"train.precision": precision}).state
    settings, files = state.config.model, sorted(shapes.glob("videos/*/*g01*"))[:2]
    frames = torch.cat([read_clip(file, settings.segments) for file in files]).permute(0, 2, 3, 1)
    frames = resize(frames, settings.size, settings.size).contiguous()
    found, expected = state.fixtures.feed._encoder(frames), state.fixtures.encoder(frames)
    assert (found - expected).norm() < (1e-3 if precision == "fp32" else 0.1) * expected.norm()
    kinds = {type(layer).__name__ for layer in state.fixtures.feed._encoder.modules()}
    assert ("Int8Product" in kinds) == (precision == "int8")


@needs_int8
def test_a_model_learnt_in_int8_is_stored_in_fp32_and_has_a_cache_of_its_own(recipes, shapes, tmp_path, encoded):
    data = month(shapes, tmp_path / "data", JANUARY)
    learners = [Learner("learn_fast", recipes["learn_fast"] | {"train.precision": p}) for p in ("int8", "bf16")]
    work = []
    for number, learner in enumerate(learners):
        learner.learn(data)
        learner.save(tmp_path / str(number))
        work.append(sum(encoded))
    assert work[1] == 2 * work[0]
    assert len({file.name for file in tmp_path.glob("*/encoder-*")}) == 1
    exact = Learner.load(tmp_path / "0", {"train.precision": "fp32"})
    assert [p.label for p in exact.predict(data)] == [p.label for p in learners[0].predict(data)]
    learners[0].export(tmp_path / "model.pt2")
    assert {weight.dtype for weight in torch.export.load(tmp_path / "model.pt2").parameters()} == {torch.float32}


def test_two_frames_get_what_xclip_gives_when_each_is_shown_twice(recipes, xclip):
    encoder = Learner("learn_fast", recipes["learn_fast"]).state.fixtures.encoder
    frames = torch.randint(256, (6, 16, 16, 3), dtype=torch.uint8)
    shown = encoder.pixels(frames).repeat_interleave(2, 0).unflatten(0, (3, 4))
    expected = torch.nn.functional.normalize(xclip[1].get_video_features(shown).pooler_output)
    assert torch.allclose(encoder(frames), expected, atol=1e-5)
    photos = torch.arange(6).repeat_interleave(2)
    assert torch.allclose(encoder(frames, photos), encoder(frames[photos]), atol=1e-5)
    with pytest.raises(InputError, match="divides 4"):
        Learner("learn_fast", recipes["learn_fast"] | {"model.segments": 3})


def test_int8_is_chosen_only_where_it_is_right_and_faster(monkeypatch):
    def chosen(vnni, amx, has_int8):
        monkeypatch.setattr(hardware, "cpu_has_int8", lambda: vnni)
        monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: amx)
        return hardware.choose_precision("auto", CPU, has_int8=has_int8)

    assert chosen(True, False, True) == "int8"
    assert "int8" not in (chosen(True, True, True), chosen(True, False, False), chosen(False, False, True))
    with pytest.raises(InputError, match="VNNI"):
        hardware.choose_precision("int8", CPU, has_int8=True)
    with pytest.raises(InputError, match="model.temporal=subject"):
        Learner("learn_light", SMALL | {"train.precision": "int8"})


def test_a_cpu_whose_sums_overflow_gets_no_int8(monkeypatch):
    monkeypatch.setattr(hardware, "int8_product", lambda *_: torch.full((4, 16), 32 * 32767.0))
    assert not hardware.cpu_has_int8.__wrapped__()
