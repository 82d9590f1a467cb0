"""Tuning the C allocator. That affects the whole process, so only the command line does it."""

import ctypes
import platform


def keep_freed_memory() -> None:
    """Have glibc reuse activation buffers; by default it unmaps them and faults them in again each step."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)
