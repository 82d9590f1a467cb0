"""Tiny random models of each kind that vidcl reads from transformers, saved as their publishers save them."""

import json

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

LAYERS = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
VISION = LAYERS | {"image_size": 16, "patch_size": 8}
TEXT = LAYERS | {"vocab_size": 8, "max_position_embeddings": 6, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 7}
INTEGRATION = {"mit_hidden_size": 8, "mit_intermediate_size": 12, "mit_num_attention_heads": 2, "num_frames": 4}
KINDS = {
    "xclip": ("XCLIPModel", {"vision_config": VISION | INTEGRATION, "text_config": TEXT, "projection_dim": 8}),
    "clip": ("CLIPModel", {"vision_config": VISION, "text_config": TEXT, "projection_dim": 8}),
    "siglip": ("SiglipModel", {"vision_config": VISION, "text_config": TEXT}),
    "videomae": ("VideoMAEForVideoClassification", VISION | {"num_frames": 4, "tubelet_size": 2}),
}


def publish(kind, folder):
    name, settings = KINDS[kind]
    model_class = getattr(transformers, name)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = model_class(model_class.config_class(**settings)).eval()
    model.save_pretrained(folder)
    processor = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.4], "resample": 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    words = ["<pad>", "<start>", "<other>", "red", "green", "disc", "bar", "<end>"]
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "<other>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("$A <end>", special_tokens=[("<end>", 7)])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"pad_token": "<pad>"}))
    return model
