"""Telling a live source from a recording, by how fast its video arrives."""

PERIOD_SECONDS, LEAST_PERIOD_SECONDS = 3.0, 0.5
BURST_SECONDS = 0.1  # what comes first was waiting in a buffer, and does not count
# Seconds of video a second. The bounds are wide, since a bare stream's frame rate is only a guess.
SLOWEST, FASTEST = 0.15, 1.4
# A live source may begin with what it buffered while the model was loading, but not with this many seconds.
MOST_LEAD_SECONDS = 30.0


class Pace:
    """A source is live once it has kept to real time for a while, although nothing held it up."""

    def __init__(self, live: bool | None, now: float) -> None:
        self.live, self._opened = live, now  # None until it is known
        self._period: tuple[float, float] | None = None  # when it began, and the seconds of video by then
        self._latest = now, 0.0

    def arrived(self, video_seconds: float, now: float) -> None:
        if self.live is not None:
            return
        self._latest, began = (now, video_seconds), self._period[0] if self._period else now
        if video_seconds > FASTEST * (now - self._opened) + MOST_LEAD_SECONDS:
            self.live = False
        elif now - began < BURST_SECONDS:
            self._period = began, video_seconds
        elif now - began >= PERIOD_SECONDS:
            self._judge()

    def held_up(self) -> None:
        """The reader had no room, so the pace has been its own."""
        self._period = None

    def ended(self) -> None:
        """A source that is lost early is judged on what there was."""
        if self.live is None and self._period and self._latest[0] - self._period[0] >= LEAST_PERIOD_SECONDS:
            self._judge()

    def _judge(self) -> None:
        assert self._period
        (began, video_then), (now, video_now) = self._period, self._latest
        if SLOWEST < (video_now - video_then) / (now - began) < FASTEST:
            self.live = True
        self._period = None
