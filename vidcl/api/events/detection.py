"""Finding the events in a video file or a stream."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import inf
from pathlib import Path

from vidcl.api.events.judging import Judge
from vidcl.api.events.settings import STEPS_A_WINDOW, Detecting, ticks_a_window
from vidcl.api.events.smoothing import Run, Smoother
from vidcl.api.events.windows import windows
from vidcl.api.given import Where
from vidcl.api.intake import decoding_for
from vidcl.data.decoding.container import list_packets
from vidcl.data.decoding.jobs import check_present
from vidcl.data.decoding.kinds import is_image
from vidcl.data.decoding.playing import Sample, sample_file
from vidcl.data.decoding.streams.address import stream_address
from vidcl.data.decoding.streams.watching import Watcher
from vidcl.engine.state import State
from vidcl.errors import InputError, Stopped
from vidcl.progress import say, tracking

FEWEST_TICKS = 4  # in a stretch that is judged
MOST_WINDOWS_AT_ONCE = 16  # of a file. A stream's are not held back.
LIVE_PART_SECONDS = 30.0  # a longer event of a live source is reported in parts, so that it is not kept back


@dataclass(frozen=True)
class Event:
    label: str
    start: float  # seconds from the first frame
    end: float
    score: float  # how likely the label is, from 0 to 1


class Detector:
    def __init__(self, state: State, settings: Detecting) -> None:
        if not state.classes:
            raise InputError("This model has not learnt any class yet.")
        self._state, self._settings = state, settings
        self._length = ticks_a_window(state.config.model.segments)
        self._rate = self._length / settings.window  # ticks a second
        self._short_side = decoding_for(state).short_side
        if not Judge(state).can_reject:
            say(
                "This model cannot tell unknown clips, so all that moves will be given a class, and nothing that is "
                "still. Use `vidcl calibrate`, or `vidcl learn --background`."
            )

    def events(self, source: Where, live: bool | None = None, show_progress: bool = False) -> Iterator[Event]:
        """Each event, as soon as it is sure to have ended."""
        address = stream_address(source)
        try:
            if address:
                yield from self._events(Watcher(address, self._rate, self._short_side, live), inf)
            elif live:
                raise InputError("a file cannot be live")
            else:
                yield from self._in_file(Path(source), show_progress)
        except InputError as error:
            raise InputError(f"{address.name if address else source}: {error}.") from None

    def _in_file(self, path: Path, show_progress: bool) -> Iterator[Event]:
        check_present(path)
        if path.is_dir() or is_image(path):
            raise InputError("events are found in a video or a stream; use `vidcl predict` for images and folders")
        packets = list_packets(path, lambda: None)
        duration = packets.timeline.duration
        with tracking("Seconds searched", int(duration), visible=show_progress) as advance:

            def counted() -> Iterator[Sample]:
                for sample in sample_file(path, packets, self._rate, self._short_side):
                    yield sample
                    advance(int((sample.tick + 1) / self._rate) - int(sample.tick / self._rate))

            yield from self._events(counted(), duration)

    def _events(self, samples: Iterable[Sample | None], duration: float) -> Iterator[Event]:
        for run in self._runs(samples):
            start, end = round(run.start / self._rate, 3), round(min(run.end / self._rate, duration), 3)
            if end - start >= self._settings.min_length - 1e-6:
                yield Event(self._state.classes[run.label], start, end, round(run.score, 4))

    def _runs(self, samples: Iterable[Sample | None]) -> Iterator[Run]:
        settings, step = self._settings, self._length // STEPS_A_WINDOW
        shortest = int(max(min(step, settings.min_length * self._rate), FEWEST_TICKS))
        smoother = Smoother(settings.threshold, gap=step)
        at_once = 1 if isinstance(samples, Watcher) else min(self._state.embedder.batch_size, MOST_WINDOWS_AT_ONCE)
        try:
            for verdict in Judge(self._state).verdicts(windows(samples, self._length, shortest), at_once):
                yield from smoother.add(verdict)
                if isinstance(samples, Watcher) and samples.live:
                    yield from smoother.cut_off(max(LIVE_PART_SECONDS, settings.min_length) * self._rate)
        except (InputError, KeyboardInterrupt, Stopped):  # the event that was under way is not lost
            yield from smoother.finish()
            raise
        yield from smoother.finish()
