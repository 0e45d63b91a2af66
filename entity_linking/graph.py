"""What the linker needs to know of a graph. Entities are numbered by falling degree."""

from collections.abc import Sequence
from typing import Protocol

from entity_linking.signatures import Ints


class GraphContext(Protocol):
    @property
    def num_entities(self) -> int: ...

    @property
    def num_facts(self) -> int: ...

    @property
    def relation_names(self) -> Sequence[Sequence[str]]:
        """For each relation, its label and then its aliases, as plain words."""

    def entity_id(self, entity: int) -> str: ...

    def description(self, entity: int) -> str: ...

    def degree(self, entities: Ints) -> Ints: ...

    def relations(self, entities: Ints) -> tuple[Ints, Ints]:
        """Pairs of a position in `entities` and a relation that it has, in either direction."""

    def neighbours(self, entities: Ints) -> tuple[Ints, Ints]:
        """Pairs of a position in `entities` and a neighbour. A hub may give only its most prominent."""
