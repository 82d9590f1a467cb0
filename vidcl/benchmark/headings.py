"""Headings in words, for the tables that go into a paper."""

_WORDS = {
    "regularizers": "Regularisers",
    "model.backbone": "Backbone",
    "train.epochs": "Epochs",
    "train.lr": "Learning rate",
    "train.backbone_lr": "Backbone's learning rate",
    "memory.selector": "Selector",
    "vclimb_acc": "Accuracy (vCLIMB)",
    "vclimb_bwf": "BWF",
    "average_incremental_accuracy": "Avg. incremental accuracy",
    "mammoth_forgetting": "Forgetting (Mammoth)",
    "avalanche_forgetting": "Forgetting (Avalanche)",
    "memory_bytes": "Memory (bytes)",
    "memory_clips": "Memory (clips)",
    "memory_kb_per_clip": "Memory (kB a clip)",
    "train_clips_per_second": "Clips a second",
}
_ACRONYMS = {"acc", "amca", "bwt", "mca", "nme", "ce", "der", "em", "ewc", "fea", "gem", "im", "mas", "si", "tc"}
_PLAIN_SECTIONS = ("data.", "model.", "train.", "augment.", "terms.", "readouts.")  # their keys are clear without them


def heading(key: str) -> str:
    """`terms.im.weight` becomes `IM weight`."""
    if key in _WORDS:
        return _WORDS[key]
    name = key.partition(".")[2] if key.startswith(_PLAIN_SECTIONS) else key
    text = " ".join(word.upper() if word in _ACRONYMS else word for word in name.replace(".", "_").split("_"))
    return text[:1].upper() + text[1:]


def metric_heading(metric: str) -> str:
    """`nme.final_accuracy` becomes `Final accuracy, NME`."""
    readout, _, name = metric.partition(".")
    if not name or name.isdecimal():
        return heading(metric)
    return f"{heading(name)}, {readout.upper() if readout in _ACRONYMS else readout.replace('_', ' ')}"
