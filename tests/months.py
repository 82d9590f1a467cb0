"""A small version of a closed-form recipe, and folders of generated clips to teach it with."""

import shutil

# The recipe learn_light, on a network that needs no download.
LIGHT = {"model.temporal": "descriptor", "model.scene": None, "model.text": False, "readout": "ridge"}
SMALL = LIGHT | {"model.backbone": "test_vit", "model.pretrained": False, "model.size": 32, "train.precision": "fp32"}
SMALL_WORDS = [f"{key}={'null' if value is None else value}" for key, value in SMALL.items()]
JANUARY, FEBRUARY = ["RedDisc", "GreenBar"], ["BlueDisc", "RedBar"]


def month(shapes, folder, classes, clips=slice(6)):
    for name in classes:
        (folder / name).mkdir(parents=True, exist_ok=True)
        for path in sorted((shapes / "videos" / name).iterdir())[clips]:
            shutil.copy(path, folder / name)
    return folder
