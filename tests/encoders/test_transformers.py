import json
import shutil

import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from support import EMPTY, learn
from tiny_transformers import KINDS, publish

from vidcl import InputError, Learner, read_clip
from vidcl.benchmark.tasks import build_scenario
from vidcl.config import load_config
from vidcl.config.schema import ModelConfig
from vidcl.data.store import Store
from vidcl.engine.state import State
from vidcl.methods import resolve
from vidcl.models.backbones import find_backbone, pretraining_data

QUICK = {"train.epochs": 1, "train.batch_size": 6, "memory.size": 12, "train.precision": "fp32", "train.device": "cpu"}


@pytest.fixture(scope="module", params=KINDS)
def published(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return request.param, folder, publish(request.param, folder)


def recipe(folder, changes):
    return load_config(EMPTY, QUICK | {"model.backbone": str(folder), "data.tasks": 2} | changes)


def own_embedding(kind, model, clips):
    """What transformers itself makes of normalised clips [B, T, 3, H, W]."""
    if kind == "xclip":
        return model.get_video_features(clips).pooler_output
    if kind == "videomae":
        return model.fc_norm(model.videomae(clips).last_hidden_state.mean(1))
    return model.get_image_features(clips.flatten(0, 1)).pooler_output.unflatten(0, (len(clips), -1)).mean(1)


@pytest.mark.parametrize("freeze", ["none", "blocks.0", "all"])
def test_features_are_the_models_own_wherever_it_is_cut(published, video_store, freeze):
    kind, folder, model = published
    state = State(resolve(recipe(folder, {"model.freeze": freeze})))
    settings, clips = state.config, Store(video_store).split("test")[:3]
    assert (settings.model.size, settings.model.segments) == (16, 4 if kind in ("xclip", "videomae") else 8)
    assert (settings.augment.crop, settings.augment.interpolation) == (
        "whole" if kind == "siglip" else "centre",
        "bicubic",
    )
    frames, _ = state.fixtures.feed.loader.read(clips)()
    pixels = ((frames / 255 - torch.tensor([0.4, 0.5, 0.6])) / torch.tensor([0.2, 0.3, 0.4])).permute(0, 3, 1, 2)
    expected = own_embedding(kind, model, pixels.unflatten(0, (3, -1)))
    assert torch.allclose(state.embedder.features(clips), expected, atol=1e-4)


@pytest.mark.parametrize(
    "changes",
    [{"model.freeze": "blocks.0"}, {"model.freeze": "all", "model.tail": "temporal", "model.tokens": "patches"}],
    ids=["last blocks", "patches"],
)
def test_a_saved_model_needs_neither_its_source_nor_the_network(published, video_store, shapes, tmp_path, changes):
    source = shutil.copytree(published[1], tmp_path / "source")
    learner = Learner(recipe(source, changes | {"data.classes": 4}))
    learn(learner.state, build_scenario(Store(video_store), learner.config.data))
    learner.save(tmp_path / "model")
    shutil.rmtree(source)
    loaded, file = Learner.load(tmp_path / "model"), next(shapes.glob("videos/*/*g08*"))
    assert loaded.predict(file)[0].score == pytest.approx(learner.predict(file)[0].score, abs=1e-4)
    assert len(loaded.learn(shapes / "videos").new_classes) == 2


def test_an_exported_model_agrees_with_predict(published, video_store, shapes, tmp_path):
    learner = Learner(recipe(published[1], {"model.freeze": "blocks.0", "model.tail": "temporal"}))
    learn(learner.state, build_scenario(Store(video_store), learner.config.data))
    learner.export(tmp_path / "model.pt2")
    file = next(shapes.glob("videos/*/*g08*"))
    exported, _ = torch.export.load(tmp_path / "model.pt2").module()(
        read_clip(file, learner.config.model.segments)[None]
    )
    expected = {entry["label"]: entry["score"] for entry in learner.predict(file, top_k=9)[0].top}
    assert dict(zip(learner.classes, exported[0].tolist(), strict=True)) == pytest.approx(expected, abs=0.1)


def test_the_text_tower_is_the_models_own_and_is_saved(published, tmp_path):
    kind, folder, model = published
    config = recipe(folder, {"model.freeze": "all", "model.text": True})
    if kind == "videomae":
        with pytest.raises(InputError, match="no text tower"):
            Learner(config)
        return
    Learner(config).save(tmp_path)
    ids = torch.tensor([[3, 5, 7, 0, 0, 0], [4, 7, 0, 0, 0, 0]])
    expected = F.normalize(model.get_text_features(ids).pooler_output)
    found = Learner.load(tmp_path).state.fixtures.encoder.embed_text(["red disc", "green"])
    assert torch.allclose(found, expected, atol=1e-5)


def test_a_strangers_blueprint_cannot_name_code_to_fetch(tmp_path):
    publish("clip", tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    hostile = {"attn_implementation": "someone/kernel", "auto_map": {"AutoModel": "someone/code--model.Model"}}
    config |= hostile | {"vision_config": config["vision_config"] | hostile}
    tower = find_backbone(ModelConfig(backbone="someone/model", size=16)).architecture({"config": json.dumps(config)})
    used = tower.blocks[0].self_attn.config
    assert "someone" not in f"{used._attn_implementation} {used.to_json_string()}"


def test_bad_sources_are_named(tmp_path):
    publish("xclip", tmp_path)
    with pytest.raises(InputError, match="needs model.segments=4"):
        Learner(recipe(tmp_path, {"model.segments": 8}))
    tensors = load_file(tmp_path / "model.safetensors")
    save_file({name: value for name, value in tensors.items() if "mit." not in name}, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"lacks \d+ weights"):
        Learner(recipe(tmp_path, {}))
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(InputError, match="is a 'bert' model"):
        Learner(recipe(tmp_path, {}))
    with pytest.raises(InputError, match="connect to the network once"):
        Learner(recipe("nobody/nothing", {}))


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("microsoft/xclip-base-patch32", "WIT-400M, Kinetics-400"),
        ("resnet34.tv_in1k", "ImageNet-1k"),
        ("vit_base_patch16_clip_224.laion2b_ft_in1k", "LAION-2B, ImageNet-1k"),
        ("x3d_s", "Kinetics-400"),
        ("someone/model", "not known"),
    ],
)
def test_results_can_name_the_pretraining_data(name, data):
    assert pretraining_data(ModelConfig(backbone=name)) == data
