"""Have glibc use freed memory again. It usually hands large blocks back to the system, and faults them in anew."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

TRIM_THRESHOLD, MMAP_THRESHOLD, MMAP_MAX, ARENA_MAX = -1, -3, -4, -8  # mallopt's parameters
USUAL = {MMAP_MAX: 65536, MMAP_THRESHOLD: 32 << 20, TRIM_THRESHOLD: 128 << 20}
_libc = ctypes.CDLL("libc.so.6") if platform.libc_ver()[0] == "glibc" else None


def _set(settings: dict[int, int]) -> None:
    if _libc:
        for parameter, value in settings.items():
            _libc.mallopt(parameter, value)


def own_process() -> None:
    """Keep blocks of an image's size. Threads share one heap, since a heap of their own cannot hold a large block."""
    _set(USUAL | {ARENA_MAX: 1})


@contextmanager
def kept_memory() -> Iterator[None]:
    """Keep blocks of any size, in work that repeats."""
    _set({MMAP_MAX: 0, TRIM_THRESHOLD: -1})
    try:
        yield
    finally:
        _set(USUAL)
        if _libc:
            _libc.malloc_trim(0)
