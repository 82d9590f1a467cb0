"""A decoding process: jobs in on standard input, outcomes out on standard output."""

import faulthandler
import os
import pickle
import signal
import sys
import time

from vidcl.data.decoding.jobs import Outcome, run_job

READY = "ready"


class Watchdog:
    """Ends the process, with status 1, when a decoder stops making progress. It needs no GIL."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._armed = seconds, -float("inf")
        self._silence = os.open(os.devnull, os.O_WRONLY)

    def feed(self) -> None:
        if time.monotonic() - self._armed > self._seconds / 10:
            self._armed = time.monotonic()
            faulthandler.dump_traceback_later(self._seconds, exit=True, file=self._silence)

    def rest(self) -> None:
        self._armed = -float("inf")
        faulthandler.cancel_dump_traceback_later()


def serve(stall_seconds: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when to stop
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a decoder prints must not end up among the replies
    watchdog = Watchdog(stall_seconds)
    reply: object = READY
    try:
        while True:
            pickle.dump(reply, replies)
            replies.flush()
            job, settings = pickle.load(sys.stdin.buffer)
            watchdog.feed()
            try:
                reply = run_job(job, settings, watchdog.feed)
            except Exception as error:
                reply = [Outcome(cause=f"the decoder failed ({error!r})")] * len(job.spans)
            watchdog.rest()
    except (EOFError, BrokenPipeError, pickle.UnpicklingError):
        os._exit(0)  # the parent is gone


if __name__ == "__main__":
    serve(float(sys.argv[1]))
