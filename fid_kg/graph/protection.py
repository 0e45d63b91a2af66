"""The slots that a privacy policy protects, in a graph's numbers. It says nothing of what they held."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fid_kg.graph.strings import load_array

_ENTITY_BITS = 32


def slot_keys(entities: ArrayLike, slots: ArrayLike) -> NDArray[np.int64]:
    return (np.asarray(slots, np.int64) << _ENTITY_BITS) | np.asarray(entities, np.int64)


@dataclass(frozen=True, eq=False)
class Protection:
    whole: NDArray[np.bool_]  # [slots] protected for every entity
    some: NDArray[np.bool_]  # [slots] protected for the entities in `keys`
    keys: NDArray[np.int64]  # sorted `slot_keys`

    @classmethod
    def of(cls, whole_relations: NDArray[np.bool_], entities: ArrayLike, slots: ArrayLike) -> "Protection":
        whole, keys = np.repeat(whole_relations, 2), np.unique(slot_keys(entities, slots))
        keys = keys[~whole[keys >> _ENTITY_BITS]]
        return cls(whole, np.bincount(keys >> _ENTITY_BITS, minlength=len(whole)) > 0, keys)

    def pairs(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The entity and the slot of each key."""
        return self.keys & (2**_ENTITY_BITS - 1), self.keys >> _ENTITY_BITS

    def renumbered(self, number: NDArray) -> "Protection":
        """An entity whose new number is -1 is no longer mentioned."""
        entities, slots = self.pairs()
        stays = number[entities] >= 0
        return Protection.of(self.whole[::2], number[entities[stays]], slots[stays])

    def covers(self, entities: ArrayLike, slots: ArrayLike) -> NDArray[np.bool_]:
        entities, slots = np.broadcast_arrays(np.asarray(entities, np.int64), np.asarray(slots, np.int64))
        covered, unsure = np.asarray(self.whole[slots]), self.some[slots]
        if unsure.any():
            keys = slot_keys(entities[unsure], slots[unsure])
            covered[unsure] = self.keys.take(self.keys.searchsorted(keys), mode="clip") == keys
        return covered

    def covers_facts(self, heads: NDArray, relations: NDArray, tails: NDArray) -> NDArray[np.bool_]:
        return self.covers(heads, 2 * relations) | self.covers(tails, 2 * relations + 1)

    def owners(self, slot: int) -> NDArray[np.int64]:
        """The entities for which this slot is protected one by one."""
        first, last = slot_keys(0, [slot, slot + 1])
        return self.keys[self.keys.searchsorted(first) : self.keys.searchsorted(last)] - first

    def save(self, folder: Path) -> None:
        for name, array in vars(self).items():
            np.save(folder / f"protection.{name}.npy", array)

    @classmethod
    def open(cls, folder: Path) -> "Protection":
        return cls(*(load_array(folder / f"protection.{name}.npy") for name in cls.__dataclass_fields__))
