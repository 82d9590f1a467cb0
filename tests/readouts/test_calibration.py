import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vidcl import InputError
from vidcl.readouts.calibration import Calibration, Evidence, calibrate


def drawn(count, seed, distance=1.0):
    generator = torch.Generator().manual_seed(seed)
    scores = 2 * torch.randn(count, 4, generator=generator)
    labels = torch.multinomial(scores.softmax(1), 1, generator=generator)[:, 0]
    return Evidence(scores, distance + 0.1 * torch.randn(count, generator=generator)), labels


@given(st.floats(0.01, 0.5))
def test_new_clips_are_flagged_at_the_rate_that_was_asked_for(rate):
    calibration = calibrate(*drawn(3000, 0), "drawn")
    flagged = calibration.energy(drawn(3000, 1)[0]) > calibration.threshold(rate)
    assert flagged.float().mean() == pytest.approx(rate, abs=0.035)


def test_a_far_clip_is_flagged_however_sure_the_readout_is():
    calibration = calibrate(*drawn(200, 0), "drawn")
    sure = torch.tensor([[1000.0, 0, 0, 0]] * 2)
    flags = calibration.energy(Evidence(sure, torch.tensor([1.0, 2.0]))) > calibration.threshold(0.05)
    assert flags.tolist() == [False, True]


def test_clips_of_unlearnt_classes_shift_the_flag_to_the_evidence_that_finds_them():
    known, near = drawn(500, 0), (drawn(100, 1)[0], drawn(2000, 2)[0])
    unknown, more = (Evidence(clips.scores - 2, clips.distances) for clips in near)  # only their scores stand out
    plain, taught = calibrate(*known, "drawn"), calibrate(*known, "drawn", unknown)
    caught = [(c.energy(more) > c.threshold(0.05)).float().mean() for c in (plain, taught)]
    assert caught[1] > caught[0] + 0.02


def test_a_rate_that_an_older_model_has_no_threshold_for_is_refused():
    with pytest.raises(InputError, match="vidcl calibrate"):
        Calibration(thresholds={"0.05": 1.0}).threshold(0.01)
