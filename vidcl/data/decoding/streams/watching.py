"""A stream's picture at a steady rate, over as many connections as it takes."""

import errno
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import chain, count
from math import inf
from time import monotonic, sleep

import av

from vidcl.data.decoding.container import cause_of, clock_may_jump, frame_rate
from vidcl.data.decoding.display import Display
from vidcl.data.decoding.geometry import check_hours
from vidcl.data.decoding.playing import Sample, on_screen
from vidcl.data.decoding.streams.address import Address
from vidcl.data.decoding.streams.receiver import Arrival, Receiver
from vidcl.data.decoding.timeline import Clock
from vidcl.errors import InputError
from vidcl.progress import say

LATE_SECONDS = 2.0  # a live frame that has waited longer is marked as late
QUIET_SECONDS = 600.0  # between two messages about dropped frames
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.5, 15.0


class Watcher:
    """Samples of a stream. Ticks are skipped where frames were dropped or the connection was down.

    While a lost source is tried again, it gives None, so that the caller can finish with what it has.
    """

    def __init__(self, address: Address, rate: float, short_side: int | None, live: bool | None = None) -> None:
        self._address, self._rate, self._short_side = address, rate, short_side
        self.live = address.live if live is None else live
        self._tick = 0  # the next one
        self._late, self._received = False, 0.0  # of the packet that is being decoded
        self._complained = -inf
        self._resume: Arrival | None = None  # the packet that begins the next run

    def __iter__(self) -> Iterator[Sample | None]:
        address, wait = self._address, FIRST_RETRY_SECONDS
        latest: float | None = None  # when the newest packet so far came in
        while True:
            before = self._tick
            with closing(Receiver(address, self.live)) as receiver:
                yield from self._play(receiver, latest)
            failure, self.live = receiver.failure, receiver.pace.live
            if self._tick > before:
                latest, wait = self._received, FIRST_RETRY_SECONDS
            # A first connection that fails is taken for a wrong address. A recording cannot be picked up again.
            if address.is_pipe or not (self._tick and self.live):
                if failure or not self._tick:
                    raise InputError(self._cause(failure)) from None  # FFmpeg's own error quotes the address
                return
            if self._tick > before:
                say(f"{address.name}: {self._cause(failure) if failure else 'the stream ended'}. Connecting again.")
                self._tick += 1
                yield None
            sleep(wait)
            wait = min(2 * wait, LONGEST_RETRY_SECONDS)

    def _play(self, receiver: Receiver, latest: float | None) -> Iterator[Sample]:
        """Each run of packets without a gap has a clock of its own."""
        arrivals = iter(receiver)
        if not (first := next(arrivals, None)):
            return
        stream = first.packet.stream
        assert isinstance(stream, av.VideoStream)
        origin = 0.0 if latest is None else self._tick / self._rate + first.received - latest
        display, self._resume = Display(stream, self._short_side), first
        while start := self._resume:
            if start.after_gap and monotonic() - self._complained > QUIET_SECONDS:
                self._complained = monotonic()
                say(f"{self._address.name}: frames are being dropped, as this machine does not keep up with it.")
            self._tick = max(self._tick + start.after_gap, round((origin + start.seconds) * self._rate))
            may_jump = bool(self._address.live) or clock_may_jump(stream.container)
            clock = Clock(1 / frame_rate(stream), may_jump, self._tick / self._rate)
            timed = self._timed(self._decoded(stream.codec_context, start, arrivals, receiver), clock)
            for pixels in on_screen(timed, (tick / self._rate for tick in count(self._tick)), display):
                self._tick += 1
                yield Sample(self._tick - 1, pixels, self._late)

    @staticmethod
    def _timed(frames: Iterator[av.VideoFrame], clock: Clock) -> Iterator[tuple[float, av.VideoFrame | None]]:
        end = clock.end
        for frame in frames:
            time = clock(frame.time, frame.key_frame)
            held = float((frame.duration or 0) * (frame.time_base or 0))
            check_hours(max(time - end, held))  # a stream may run for ever, but no one frame of it
            end = max(clock.end, time + held)
            yield time, frame
        yield end, None

    def _decoded(
        self, decoder: av.VideoCodecContext, start: Arrival, arrivals: Iterator[Arrival], receiver: Receiver
    ) -> Iterator[av.VideoFrame]:
        """Frames up to the next gap, from the first whole one. Damaged packets are passed over."""
        self._resume = None
        whole = decoder.name == "h264"  # that decoder waits for a whole picture itself
        for arrival in chain([start], arrivals):
            if arrival.after_gap and arrival is not start:
                self._resume = arrival
                break
            self.live, self._received = receiver.pace.live, arrival.received
            self._late = bool(self.live) and monotonic() - arrival.received > LATE_SECONDS
            if whole := whole or arrival.packet.is_keyframe:
                with suppress(av.FFmpegError):
                    yield from decoder.decode(arrival.packet)
        with suppress(av.FFmpegError):
            for frame in decoder.decode(None):
                frame.time_base = start.packet.time_base
                yield frame
        decoder.flush_buffers()

    def _cause(self, failure: Exception | None) -> str:
        if failure is None:
            return "no frame can be decoded"
        if not isinstance(failure, av.FFmpegError):
            return (
                str(failure) if isinstance(failure, InputError | OSError) else f"it failed ({type(failure).__name__})"
            )
        if self._address.format == "v4l2":
            return f"not a camera that can be read ({failure.strerror})"
        if isinstance(failure, av.error.ExitError):
            return "it does not answer"
        if failure.errno == errno.EIO and not self._tick and self._address.is_http:
            return "there is no such host, its certificate is not trusted, or it redirects, which is not followed"
        if isinstance(failure, av.error.HTTPError | av.error.HTTPClientError | OSError):
            return str(failure.strerror)
        return cause_of(failure)
