"""Facts as three columns of numbers -> the store's adjacency arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.int32]
Triples = tuple[Column, Column, Column]


def distinct_rows(rows: Triples, entities: int, middles: int) -> Triples:
    """Sort rows of (entity, relation or slot, entity) and merge the repeats."""
    entity_bits, middle_bits = entities.bit_length(), middles.bit_length()
    if 2 * entity_bits + middle_bits > 63:
        order = np.lexsort(rows[::-1])
        first, middle, last = (column[order] for column in rows)
        keep = _starts_run(first) | _starts_run(middle) | _starts_run(last)
        return first[keep], middle[keep], last[keep]
    # Sorting one packed word a row is many times faster than sorting by three keys.
    packed = rows[0].astype(np.int64)
    packed <<= middle_bits
    packed |= rows[1]
    packed <<= entity_bits
    packed |= rows[2]
    packed.sort()
    packed = packed[_starts_run(packed)]
    last = packed.astype(np.int32) & ((1 << entity_bits) - 1)
    packed >>= entity_bits
    middle = packed.astype(np.int32) & ((1 << middle_bits) - 1)
    packed >>= middle_bits
    return packed.astype(np.int32), middle, last


def by_prominence(facts: Triples, id_order: NDArray, entities: int) -> NDArray:
    """The entities in `id_order`, by falling degree and then by id."""
    degree = np.bincount(facts[0], minlength=entities) + np.bincount(facts[2], minlength=entities)
    return id_order[np.argsort(-degree[id_order], kind="stable")]


def positions(order: NDArray, size: int) -> Column:
    """Where each of `range(size)` stands in `order`, or -1."""
    result = np.full(size, -1, np.int32)
    result[order] = np.arange(len(order), dtype=np.int32)
    return result


def adjacency(facts: Triples, entities: int, relations: int) -> dict[str, Any]:
    heads, relation, tails = facts
    source, slot, neighbours = distinct_rows(
        (
            np.concatenate([heads, tails]),
            np.concatenate([2 * relation, 2 * relation + 1]),
            np.concatenate([tails, heads]),
        ),
        entities,
        2 * relations,
    )
    starts = np.flatnonzero(_starts_run(source) | _starts_run(slot))
    return {
        "entity_starts": np.append(0, np.bincount(source[starts], minlength=entities).cumsum()),
        "slot_starts": np.append(starts, len(neighbours)),
        "slot_ids": slot[starts],
        "neighbours": neighbours,
    }


def joined_ranges(starts: NDArray, sizes: NDArray) -> NDArray:
    """`range(start, start + size)` for each pair, end to end."""
    values = (starts + sizes - sizes.cumsum()).repeat(sizes)
    values += np.arange(len(values))
    return values


def ranges(starts: NDArray, sizes: NDArray) -> tuple[NDArray, NDArray]:
    """Which pair each of `joined_ranges` came from, and the values."""
    return np.arange(len(starts)).repeat(sizes), joined_ranges(starts, sizes)


def _starts_run(values: NDArray) -> NDArray[np.bool_]:
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts
