"""Buffers that show up a read or a write outside them."""

from __future__ import annotations

import ctypes
import mmap
from typing import Literal

import numpy as np

# Against the inaccessible page that follows, against the one before, or one element off any vector's alignment.
Placement = Literal["end", "start", "skewed"]
PLACEMENTS: tuple[Placement, ...] = ("end", "start", "skewed")

DIRT = 0xFF  # a NaN in every floating-point type, at any alignment
PAGE = mmap.PAGESIZE

mprotect = ctypes.CDLL(None).mprotect
mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


class GuardedBuffer:
    """`bytes` starts dirty, and lies between two pages that fault when touched."""

    def __init__(self, size: int, alignment: int, placement: Placement) -> None:
        room = -(-(size + alignment) // PAGE) * PAGE
        self._pages = np.frombuffer(mmap.mmap(-1, room + 2 * PAGE, mmap.MAP_PRIVATE), np.uint8)
        self._room = self._pages[PAGE:-PAGE]
        self._room[:] = DIRT
        self._start = {"end": room - size, "start": 0, "skewed": alignment}[placement]
        self.bytes = self._room[self._start : self._start + size]
        self.address: int = self._room.ctypes.data + self._start
        for guard in (self._pages[:PAGE], self._pages[-PAGE:]):
            assert mprotect(guard.ctypes.data, PAGE, 0) == 0

    def make_read_only(self) -> None:
        assert mprotect(self._room.ctypes.data, self._room.size, mmap.PROT_READ) == 0

    def margins_are_untouched(self) -> bool:
        before, after = self._room[: self._start], self._room[self._start + self.bytes.size :]
        return bool((before == DIRT).all() and (after == DIRT).all())
