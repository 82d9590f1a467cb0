"""The disk that `vidcl learn` takes while it works, and the time that it loses when it is killed.

    python tools/benchmarks/interrupted_learning.py DATA [--kill-after 40] [KEY=VALUE ...]

The feature cache is off. The time lost is that of the killed and the resumed command together, less that of an
unbroken one, so it includes starting a second time.
"""

import argparse
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from measuring import command


def scratch_bytes(model: Path) -> int:
    sizes = {}
    for path in model.glob(".scratch/**/*"):
        with suppress(OSError):  # the command deletes files as it goes
            sizes[path] = path.stat().st_size
    return sum(sizes.values())


def learn(model: Path, words: list[str], kill_after: float = float("inf")) -> tuple[float, int]:
    """The seconds that the command ran, and the most bytes that its scratch folder held."""
    started, peak = time.perf_counter(), 0
    with subprocess.Popen(command("learn", model, *words), env=os.environ | {"VIDCL_CACHE_SIZE": "0"}) as process:
        while process.poll() is None:
            peak = max(peak, scratch_bytes(model))
            if time.perf_counter() - started > kill_after:
                process.kill()
            time.sleep(0.1)
    if (process.returncode == 0) != (kill_after == float("inf")):
        raise SystemExit("The command failed, or ended before it was killed.")
    return time.perf_counter() - started, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="+", metavar="DATA [KEY=VALUE ...]")
    parser.add_argument("--kill-after", type=float, default=40, metavar="SECONDS")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        unbroken, peak = learn(Path(folder, "unbroken"), arguments.words)
        killed, _ = learn(Path(folder, "resumed"), arguments.words, arguments.kill_after)
        resumed, _ = learn(Path(folder, "resumed"), arguments.words)
    print(f"Unbroken: {unbroken:.1f} s, with at most {peak / 1e6:.1f} MB of scratch files.")
    print(f"Killed after {killed:.1f} s, and resumed in {resumed:.1f} s: {killed + resumed - unbroken:.1f} s lost.")


if __name__ == "__main__":
    main()
