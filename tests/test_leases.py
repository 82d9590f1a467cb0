"""One writer a folder where `flock` is missing, with the other writer as a real process under another host's name."""

import errno
import os
import signal
import subprocess
import sys
import time

import pytest

from vidcl import files
from vidcl.errors import InputError
from vidcl.files import sole_writer, write_text

fcntl = pytest.importorskip("fcntl")

# Begins to write a file, and finishes when it is given a line.
WRITER = """
import errno, fcntl, socket, sys
from pathlib import Path

def no_flock(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")

folder, host, seconds = Path(sys.argv[1]), sys.argv[2], float(sys.argv[3])
fcntl.flock, socket.gethostname = no_flock, lambda: host

from vidcl import files, leases

leases.LEASE_SECONDS = seconds
with files.sole_writer(folder), files.replacing(folder / "result") as partial:
    partial.write_text("first")
    print("writing", flush=True)
    input()
"""
SECONDS = 1.5


def break_flock(monkeypatch, number):
    def no_flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", no_flock)


@pytest.fixture(autouse=True)
def without_flock(monkeypatch):
    break_flock(monkeypatch, errno.ENOSYS)
    monkeypatch.setattr("vidcl.leases.LEASE_SECONDS", SECONDS)


@pytest.fixture
def first(tmp_path):
    command = [sys.executable, "-c", WRITER, tmp_path, "another-node", str(SECONDS)]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, text=True, **pipes) as process:
        assert process.stdout.readline() == "writing\n", process.stderr.read()
        yield process
        process.kill()


def test_a_job_killed_on_another_host_does_not_block_the_next(first, tmp_path):
    first.kill()
    first.wait()
    with sole_writer(tmp_path):
        write_text(tmp_path / "result", "second")
    assert (tmp_path / "result").read_text() == "second"


def test_a_live_writer_keeps_its_folder_even_from_a_host_whose_clock_is_ahead(first, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda real=time.time: real() + 3600)
    with pytest.raises(InputError, match="Another vidcl process is writing"), sole_writer(tmp_path):
        pass
    first.communicate("\n")
    assert (first.returncode, (tmp_path / "result").read_text()) == (0, "first")


def test_a_suspended_writer_that_was_replaced_stops_and_harms_nothing(first, tmp_path):
    first.send_signal(signal.SIGSTOP)
    with sole_writer(tmp_path), files.replacing(tmp_path / "result") as partial:
        partial.write_text("second")
        first.send_signal(signal.SIGCONT)
        assert "took over" in first.communicate("\n")[1]
        assert not (tmp_path / "result").exists()
    assert (tmp_path / "result").read_text() == "second"


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.EINVAL, 524])
def test_a_writer_may_lock_twice_and_leaves_the_folder_free(tmp_path, monkeypatch, number):
    break_flock(monkeypatch, number)
    with sole_writer(tmp_path):
        with sole_writer(tmp_path):
            write_text(tmp_path / "result", "inner")
        assert (tmp_path / ".lease").exists()
        write_text(tmp_path / "result", "outer")
    assert not (tmp_path / ".lease").exists()
    write_text(tmp_path / "result", "unlocked")


@pytest.mark.parametrize(("name", "content"), [(".lock", ""), (".lock", "4242\nanother-node\n"), (".lease", "")])
def test_what_a_crash_or_a_copy_left_does_not_block(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with sole_writer(tmp_path):
        write_text(tmp_path / "result", "written")
    assert (tmp_path / "result").read_text() == "written"


def test_a_failing_disk_is_not_taken_for_a_missing_flock(tmp_path, monkeypatch):
    break_flock(monkeypatch, errno.EIO)
    with pytest.raises(OSError, match="Input/output"), sole_writer(tmp_path):
        pass
