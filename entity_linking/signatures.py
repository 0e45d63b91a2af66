"""Hashes of many pieces of one string at once: the same arithmetic serves names and questions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Hashes = NDArray[np.uint64]

HOLES = 3
SHORTEST_NEAR_KEY = 4
OPENING_LENGTH = 8

_BASE = 0x9E3779B97F4A7C15
_INVERSE = pow(_BASE, -1, 2**64)
_MIXER = np.uint64(0xBF58476D1CE4E5B9)


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


def ranges(starts: Ints, sizes: Ints) -> tuple[Ints, Ints]:
    """For each value of the ranges laid end to end: which range it is from, and the value."""
    which = np.repeat(np.arange(len(sizes)), sizes)
    shift = starts + sizes - sizes.cumsum()
    return which, shift[which] + np.arange(len(which))


def _powers(base: int, count: int) -> Hashes:
    return np.full(count, base, np.uint64).cumprod()


def _mix(values: Hashes) -> Hashes:
    return (values ^ (values >> np.uint64(29))) * _MIXER


class KeyText:
    """Keys laid end to end. A polynomial's running sum gives the hash of any piece in constant time."""

    def __init__(self, codes: NDArray[np.uint32]) -> None:
        self._codes = codes
        self._sums = np.zeros(len(codes) + 1, np.uint64)
        np.cumsum(_powers(_BASE, len(codes)) * codes, out=self._sums[1:])
        self._shifts = _powers(_INVERSE, len(codes) + 1)

    @classmethod
    def of(cls, keys: Sequence[str]) -> tuple["KeyText", Ints, Ints]:
        """The keys joined, with the start and end of each."""
        lengths = np.fromiter(map(len, keys), np.int64, len(keys))
        ends = lengths.cumsum()
        return cls(code_points("".join(keys))), ends - lengths, ends

    def whole(self, starts: Ints, ends: Ints) -> Hashes:
        return _mix((self._sums[ends] - self._sums[starts]) * self._shifts[starts] * _MIXER)

    def around_hole(self, starts: Ints, ends: Ints, lengths: Ints, hole: int) -> Hashes:
        """What is left of a key of the given length when one of its thirds is cut out.

        One typo falls within one third (they overlap by a letter, for swaps), so a misspelling shares one
        of these signatures with its key.
        """
        before = hole * lengths // HOLES
        after = np.maximum(lengths - (hole + 1) * lengths // HOLES - 1, 0)
        left = _mix(self.whole(starts, starts + before) + lengths.astype(np.uint64))
        return _mix(left + self.whole(ends - after, ends))

    def opening(self, starts: Ints, ends: Ints) -> Hashes:
        """A byte for each of the first letters, so that keys with a common prefix sort together."""
        packed = np.zeros(len(starts), np.uint64)
        for offset in range(OPENING_LENGTH):
            inside = starts + offset < ends
            packed <<= np.uint64(8)
            packed[inside] |= self._codes[starts[inside] + offset] % 255 + 1
        return packed
