"""Train, dev and test parts of data sets that come as one file."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from fid_kg.errors import UserError

T = TypeVar("T")

Splits = dict[str, set[int]]  # each split's row numbers
_DEV_NAMES = ("dev", "val", "valid", "validation")
_GRAPHQA_SEED = 42


def pick_split(splits: Mapping[str, T], name: str, source: str) -> T:
    for candidate in (name, *(_DEV_NAMES if name in _DEV_NAMES else ())):
        if candidate in splits:
            return splits[candidate]
    raise UserError(f"{source} has no split {name!r}. Choose from: {', '.join(splits)}.")


def read_split_file(path: Path, row_count: int) -> Splits:
    try:
        splits = {name: set(rows) for name, rows in json.loads(path.read_bytes()).items()}
    except (ValueError, TypeError, AttributeError) as error:
        problem = f'must be JSON such as {{"train": [0, 2], "test": [1]}} ({error}).'
        raise UserError.at(path, getattr(error, "lineno", None), problem) from None
    for name, rows in splits.items():
        for row in rows:
            if not isinstance(row, int) or not 0 <= row < row_count:
                problem = f"{name!r} lists row {row!r}, but the questions have rows 0 to {row_count - 1}."
                raise UserError.at(path, None, problem)
    return splits


def graphqa_shuffle(items: Sequence[T]) -> list[T]:
    # The legacy generator's stream is frozen, so the split is the same under every NumPy release.
    return [items[position] for position in np.random.RandomState(_GRAPHQA_SEED).permutation(len(items))]


def graphqa_split(items: Sequence[T]) -> dict[str, list[T]]:
    """G-Retriever's 60/20/20 split: two calls of scikit-learn's `train_test_split`, reproduced."""

    def hold_out(pool: Sequence[T], share: float) -> tuple[list[T], list[T]]:
        shuffled, size = graphqa_shuffle(pool), math.ceil(share * len(pool))
        return shuffled[size:], shuffled[:size]

    train, rest = hold_out(items, 0.4)
    dev, test = hold_out(rest, 0.5)
    return {"train": train, "dev": dev, "test": test}


def hashed_split(key: str) -> str:
    """80/10/10, by the key alone: it stays in its split when other rows come or go."""
    tenth = int.from_bytes(hashlib.sha256(key.encode()).digest()[:8]) % 10
    return {8: "dev", 9: "test"}.get(tenth, "train")
