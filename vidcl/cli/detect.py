"""`vidcl detect`."""

import re
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from vidcl.cli.models import FalseAlarms, load_learner
from vidcl.cli.options import AsJson, EventWindow, MinLength, Model, Plugins, Threshold, chosen
from vidcl.errors import InputError, Stopped


def detect(
    model: Model,
    source: Annotated[
        str, Argument(help="A video, a pipe, a camera such as /dev/video0, an RTSP or HTTP address, or - for input.")
    ],
    as_json: AsJson = False,
    as_csv: Annotated[bool, Option("--csv", help="Print a list of segments that `learn` reads.")] = False,
    as_vtt: Annotated[bool, Option("--vtt", help="Print WebVTT subtitles.")] = False,
    window: EventWindow = None,
    min_length: MinLength = None,
    threshold: Threshold = None,
    live: Annotated[
        bool | None, Option(help="Whether a stream may lose frames to keep up. By default its pace decides.")
    ] = None,
    false_alarms: FalseAlarms = None,
    plugins: Plugins = None,
) -> None:
    """Find events in a long video or a stream, each with its label, start, end and score."""
    from vidcl.benchmark.signals import deferred_signals
    from vidcl.cli import event_printing
    from vidcl.data.decoding.streams.address import stream_address

    if as_json + as_csv + as_vtt > 1:
        raise InputError("Choose one of --json, --csv and --vtt.")
    if re.match(r"(rtsp|http)s?:/", str(model), re.IGNORECASE):  # an error about that folder would quote a password
        raise InputError("Give the model first, and then the address.")
    address = stream_address(source)
    if not (address or Path(source).exists()):
        raise InputError(f"{source}: no such file.")

    from vidcl.api.events.detection import Detector
    from vidcl.api.events.settings import Detecting

    settings = Detecting(**chosen(window=window, min_length=min_length, threshold=threshold))
    detector = Detector(load_learner(model, plugins, false_alarms).state, settings)
    events = detector.events(source, live, show_progress=True)
    if as_csv:
        lines = event_printing.as_csv(events, address.name if address else str(Path(source).absolute()))
    elif as_vtt:
        lines = event_printing.as_webvtt(events)
    else:
        lines = event_printing.as_json_lines(events) if as_json else event_printing.as_text(events)
    # A progress bar takes over `sys.stdout`, to print above itself. That is right only for a terminal.
    output = None if sys.stdout.isatty() else sys.stdout
    try:
        with deferred_signals(can_wait=lambda: False):
            for line in lines:
                print(line, file=output, flush=True)
    except Stopped as stop:  # the usual end of watching a live source
        raise Exit(stop.exit_code) from None
