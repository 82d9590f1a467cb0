"""One connection to a stream. A thread takes its packets as they come, so that the sender never waits for a model."""

import errno
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from time import monotonic
from typing import NamedTuple

import av

from vidcl.data.decoding.container import ANY_TAGS, frame_rate, main_stream
from vidcl.data.decoding.streams.address import Address
from vidcl.data.decoding.streams.pace import Pace
from vidcl.data.decoding.streams.pipes import open_pipe
from vidcl.data.decoding.timeline import Clock

SILENCE_SECONDS = 10.0  # after which a network source counts as lost
MOST_DELAY_SECONDS = 5.0  # a live packet that has waited longer is dropped, if there is a key frame to go on from
MOST_WAITING_BYTES = 32 * 2**20
_BYTES_A_PACKET = 1024  # what holding one costs beyond its data


class Arrival(NamedTuple):
    packet: av.Packet
    seconds: float  # of video before it
    received: float  # by `monotonic`
    after_gap: bool = False  # the packets before it were dropped


class Receiver:
    """When the waiting packets fill their room, a recording is held up, and a live source loses the oldest."""

    def __init__(self, address: Address, live: bool | None) -> None:
        self.pace = Pace(live, monotonic())
        self.failure: Exception | None = None  # why the packets ended, unless the stream did
        self._address = address
        self._waiting: deque[Arrival] = deque()
        self._bytes, self._dropped = 0, False
        self._ended = self._closed = False
        self._changed = threading.Condition()
        # A read of a silent pipe cannot be interrupted, so the thread must not keep the program from ending.
        threading.Thread(target=self._run, name="vidcl-receiving", daemon=True).start()

    def __iter__(self) -> Iterator[Arrival]:
        while arrival := self._next():
            yield arrival

    def close(self) -> None:
        """The thread then closes the connection. No packet of it may be decoded after this."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _next(self) -> Arrival | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._ended)
            if not self._waiting:
                return None
            if self.pace.live and monotonic() - self._waiting[0].received > MOST_DELAY_SECONDS:
                keys = [place for place, arrival in enumerate(self._waiting) if arrival.packet.is_keyframe]
                self._drop(max(keys, default=0))
            arrival, self._dropped = self._take()._replace(after_gap=self._dropped), False
            self._changed.notify_all()
            return arrival

    def _take(self) -> Arrival:
        arrival = self._waiting.popleft()
        self._bytes -= arrival.packet.size + _BYTES_A_PACKET
        return arrival

    def _drop(self, count: int) -> None:
        for _ in range(count):
            self._take()
            self._dropped = True

    def _run(self) -> None:
        with ExitStack() as stack:
            try:
                self._receive(stack.enter_context(self._open(stack)))
            except Exception as error:
                self.failure = error
            with self._changed:
                self._ended = True
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._closed)

    def _open(self, stack: ExitStack) -> av.container.InputContainer:
        address = self._address
        source = open_pipe(address.target, stack) if address.is_pipe else str(address.target)
        timeout = None if address.is_pipe else SILENCE_SECONDS
        return av.open(source, "r", address.format, address.options, timeout=timeout, **ANY_TAGS)

    def _receive(self, container: av.container.InputContainer) -> None:
        stream = main_stream(container)
        stream.codec_context.thread_count = 1
        has_length = not self._address.live and (container.size or 0) > 0
        open_ended = self._address.is_http and not has_length
        # A camera's Motion JPEG carries no times, and comes at any rate.
        untimed = open_ended and container.format.name == "mpjpeg"
        if self.pace.live is None and (untimed or has_length):
            self.pace.live = untimed
        clock, tick, first = Clock(1 / frame_rate(stream), may_jump=True), float(stream.time_base or 1), monotonic()
        try:
            for packet in filter(lambda packet: packet.size, container.demux(stream)):
                if untimed and self.pace.live:
                    packet.pts = packet.dts = round((monotonic() - first) / tick)
                stamp = packet.pts if packet.dts is None else packet.dts
                seconds = clock(None if stamp is None else stamp * tick, packet.is_keyframe)
                if not self._put(Arrival(packet, seconds, monotonic())):
                    return
        except OSError as error:
            if not (open_ended and error.errno == errno.EIO):  # such a body ends when the server hangs up
                raise
        finally:
            self.pace.ended()

    def _put(self, arrival: Arrival) -> bool:
        """False once the packets are no longer wanted."""
        with self._changed:
            self.pace.arrived(arrival.seconds, arrival.received)
            while self._bytes > MOST_WAITING_BYTES and not self._closed:
                if self.pace.live:
                    self._drop(1)
                else:
                    self.pace.held_up()
                    self._changed.wait()
            self._waiting.append(arrival)
            self._bytes += arrival.packet.size + _BYTES_A_PACKET
            self._changed.notify_all()
            return not self._closed
