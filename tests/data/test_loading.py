import numpy as np
import pytest
import torch
from PIL import Image
from support import noise

from vidcl.config.schema import AugmentConfig
from vidcl.data.augmentation import Augmenter, crop_sides, multiscale_box
from vidcl.data.clips import Clips
from vidcl.data.codecs import encode
from vidcl.data.loading import Loader
from vidcl.data.source import ClipList
from vidcl.features.feeds import PixelFeed
from vidcl.seeding import stream


def loader(crop="multiscale", segments=4, workers=1, flip=True):
    return PixelFeed(Loader(segments, Augmenter(AugmentConfig(crop=crop, flip=flip), 16), torch.device("cpu"), workers))


def test_crop_sides_and_places(rng):
    assert crop_sides(240, 320, 224) == [240, 210, 180, 158]
    assert crop_sides(256, 340, 224)[1] == 224
    boxes = {multiscale_box(240, 320, 224, rng.random(2)) for _ in range(5000)}
    assert len({box[2:] for box in boxes}) == 10
    assert len({box[:2] for box in boxes if box[2:] == (180, 180)}) == 13


def test_views_match_pillow():
    frames, augmenter = noise(2, 240, 320), Augmenter(AugmentConfig(), 224)
    picture, draws = Image.fromarray(frames[1]), np.array([[0.45, 0.8, 0.1]])
    top, left, height, width = multiscale_box(240, 320, 224, draws[0])
    expected = picture.crop((left, top, left + width, top + height)).resize((224, 224), Image.Resampling.BILINEAR)
    trained = augmenter([torch.from_numpy(frames)], draws)[1].numpy()
    assert np.abs(trained - np.asarray(expected, int)[:, ::-1]).max() <= 2
    expected = picture.resize((341, 256), Image.Resampling.BILINEAR).crop((58, 16, 282, 240))
    assert np.abs(augmenter([torch.from_numpy(frames)], None)[1].numpy() - np.asarray(expected, int)).max() <= 2


def test_pad_crop_is_a_window_of_the_padded_image():
    images = noise(2, 16, 16)
    draws = np.array([[0.0, 0.99, 0.9], [0.5, 0.5, 0.1]])
    views = Augmenter(AugmentConfig(crop="pad"), 16)(torch.from_numpy(images)[:, None], draws).numpy()
    assert (views[0] == np.pad(images[0], ((4, 4), (4, 4), (0, 0)))[:16, 8:]).all()
    assert (views[1] == images[1, :, ::-1]).all()


def test_flips_can_be_turned_off():
    clips = Clips.of(ClipList([encode(noise(1, 16, 16), "raw")] * 20))
    batch = loader("whole", 1, flip=False).request(clips, stream(0))()
    assert (batch.inputs.numpy() == noise(1, 16, 16)).all()


def test_a_clip_shares_one_draw_and_mixed_sizes_batch_together():
    stills = [np.repeat(noise(1, height, 40, height), 8, 0) for height in (20, 30, 50)]
    batch = loader().request(Clips.of(ClipList([encode(clip, "raw") for clip in stills])), stream(0))()
    frames = batch.inputs.view(3, 4, 16, 16, 3)
    assert (frames == frames[:, :1]).all()


@pytest.mark.parametrize("codec", ["jpeg", "h264"])
def test_batches_do_not_depend_on_the_worker_count(codec):
    clips = Clips.of(ClipList([encode(noise(12, seed=seed), codec) for seed in range(9)]))
    one, four = ([b.inputs for b in loader(workers=n).batches(clips, 4, stream(3))] for n in (1, 4))
    assert torch.equal(torch.cat(one), torch.cat(four))


def test_only_distinct_sampled_frames_are_read():
    class Spy(ClipList):
        def blobs(self, row, which=None):
            asked.append(list(which))
            return super().blobs(row, which)

    asked = []
    batch = loader().request(Clips.of(Spy([encode(noise(100), "jpeg"), encode(noise(2), "jpeg")])))()
    assert asked == [[12, 37, 62, 87], [0, 1]]
    assert batch.order.tolist() == [0, 1, 2, 3, 4, 4, 5, 5]


def test_resident_images_equal_those_read_one_by_one(monkeypatch):
    first, second = (ClipList([encode(noise(1, 16, 16, n + k), "raw") for n in range(5)]) for k in (0, 9))
    clips = (Clips.of(first) + Clips.of(second))[np.array([7, 0, 9, 3, 3])]
    resident = loader("pad", 1).request(clips, stream(1))().inputs
    monkeypatch.setattr(Loader, "_make_resident", lambda self, source: None)
    assert torch.equal(resident, loader("pad", 1).request(clips, stream(1))().inputs)
