"""What a user would write without vidcl: transformers' X-CLIP in fp32, PyAV, and a head from scikit-learn.

`learn HEAD FOLDER` or `predict HEAD FOLDER`. It prints the seconds that the work took once X-CLIP was loaded.
"""

import sys
import time
from pathlib import Path
from typing import Any

import av
import joblib
import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from transformers import AutoImageProcessor, XCLIPModel

NAME, FRAMES = "microsoft/xclip-base-patch32", 8


@torch.no_grad()
def embed(path: Path, processor: Any, model: Any) -> np.ndarray:
    with av.open(path) as video:
        wanted = np.linspace(0, video.streams.video[0].frames - 1, FRAMES).round()
        frames = [frame.to_ndarray(format="rgb24") for n, frame in enumerate(video.decode(video=0)) if n in wanted]
    frames += frames[-1:] * (FRAMES - len(frames))
    return model.get_video_features(processor(frames, return_tensors="pt").pixel_values).pooler_output[0].numpy()


def main(verb: str, head: str, folder: str) -> None:
    processor, model = AutoImageProcessor.from_pretrained(NAME), XCLIPModel.from_pretrained(NAME).eval()
    started, files = time.perf_counter(), sorted(Path(folder).glob("*/*"))
    features = np.stack([embed(file, processor, model) for file in files])
    if verb == "learn":
        joblib.dump(LogisticRegression(max_iter=1000).fit(features, [file.parent.name for file in files]), head)
    else:
        joblib.load(head).predict(features)
    print(time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
