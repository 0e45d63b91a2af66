"""Build a graph store: from a few triples in memory, or from batches of any size."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fid_kg.graph import layout
from fid_kg.graph.labels import default_labels, leads_to_addresses
from fid_kg.graph.store import GraphStore
from fid_kg.graph.strings import (
    Codes,
    Shelf,
    StringTable,
    Vocabulary,
    joined,
    mask,
    release_memory,
    text_array,
)
from fid_kg.graph.view import GraphView

DESCRIPTION_CHARS = 200  # enough to tell namesakes apart; longer text belongs in the passages
LAST_RESORT = 10_000  # the rank of a name in a language that the user did not ask for


def graph_from_triples(
    triples: Iterable[Sequence[str]], labels: Mapping[str, str] | None = None
) -> GraphView:
    """A small graph in memory. `labels` maps ids to names; an id in no triple becomes a lone entity."""
    triples, labels = list(triples), labels or {}
    ids = sorted({triple[0] for triple in triples}.union((triple[2] for triple in triples), labels))
    relations = sorted({triple[1] for triple in triples})
    entity, relation = ({name: code for code, name in enumerate(names)} for names in (ids, relations))
    rows = np.array([(entity[h], relation[r], entity[t]) for h, r, t in triples], np.int32).reshape(-1, 3)
    facts = layout.distinct_rows((rows[:, 0], rows[:, 1], rows[:, 2]), len(ids), len(relations))
    order = layout.by_prominence(facts, np.arange(len(ids)), len(ids))
    number = layout.positions(order, len(ids))
    ids = [ids[code] for code in order.tolist()]
    store = GraphStore(
        **layout.adjacency((number[facts[0]], facts[1], number[facts[2]]), len(ids), len(relations)),
        id_order=number,
        datatypes=np.full(len(ids), -1, np.int32),
        entity_ids=StringTable.of(text_array(ids)),
        labels=StringTable.of(text_array([labels.get(name, name) for name in ids])),
        descriptions=StringTable(np.zeros(len(ids) + 1, np.int64), np.zeros(0, np.uint8)),
        relation_ids=relations,
        relation_labels=relations,
        relation_aliases=[()] * len(relations),
        datatype_names=(),
    )
    return GraphView(store)


class _Texts(NamedTuple):
    """A text for each of some entities."""

    ids: Codes
    fetch: Callable[[], pa.Array]
    rank: int = 0  # where an entity has several, the lowest rank wins, and then the earliest
    owners: NDArray | None = None  # for each text its position in `ids`; by default they pair off

    def codes(self) -> NDArray[np.int32]:
        return self.ids.values if self.owners is None else self.ids.values[self.owners]


@dataclass
class BuiltGraph:
    store: GraphStore
    aliases: Iterator[tuple[NDArray, pa.Array]]  # entity numbers and their further names; read once
    duplicates: int


class GraphBuilder:
    """Collects what the readers of each format find, as Arrow string arrays, in any order."""

    def __init__(self, scratch: Path | None = None) -> None:
        self._shelf = Shelf(scratch)
        self.skipped: Counter[str] = Counter()  # rows left out on purpose, by reason
        self._entities, self._relations, self._datatypes = Vocabulary(), Vocabulary(), Vocabulary()
        self._facts: list[tuple[Codes, Codes, Codes]] = []
        self._labels: list[_Texts] = []
        self._aliases: list[_Texts] = []
        self._descriptions: list[_Texts] = []
        self._literals: list[tuple[Codes, Codes]] = []
        self._relation_names: dict[str, list[str]] = {}
        self.relations_are_resources = False  # RDF names its relations as it names its entities

    def add_facts(self, heads: pa.Array, relations: pa.Array, tails: pa.Array) -> None:
        self._facts.append(
            (self._entities.add(heads), self._relations.add(relations), self._entities.add(tails))
        )

    def add_entities(self, ids: pa.Array) -> None:
        """Entities that exist even if no fact mentions them."""
        self._entities.add(ids)

    def add_labels(
        self,
        ids: pa.Array,
        labels: pa.Array,
        rank: int = 0,
        *,
        aliases: pa.Array | None = None,
        owners: NDArray | None = None,
    ) -> None:
        """Labels that lose to another of the same entity become aliases, unless of rank `LAST_RESORT`."""
        codes = self._entities.add(ids)
        self._labels.append(self._shelve(codes, labels, rank))
        if aliases is not None:
            self._aliases.append(self._shelve(codes, aliases, owners=owners))

    def add_aliases(self, ids: pa.Array, names: pa.Array, owners: NDArray | None = None) -> None:
        self._aliases.append(self._shelve(self._entities.add(ids), names, owners=owners))

    def add_descriptions(self, ids: pa.Array, texts: pa.Array, rank: int = 0) -> None:
        self._descriptions.append(
            self._shelve(self._entities.add(ids), pc.utf8_slice_codeunits(texts, 0, DESCRIPTION_CHARS), rank)
        )

    def add_literals(self, ids: pa.Array, values: pa.Array, datatypes: pa.Array) -> None:
        labels = self._shelve(self._entities.add(ids), pc.if_else(pc.equal(values, ""), ids, values))
        self._labels.append(labels)
        self._literals.append((labels.ids, self._datatypes.add(datatypes)))

    def name_relation(self, relation_id: str, names: Sequence[str]) -> None:
        """The first name is its label."""
        self._relation_names.setdefault(relation_id, []).extend(names)

    def has_relation_among(self, ids: pa.Array) -> bool:
        return bool(pc.is_in(self._relations.settle(), ids).true_count)

    def _shelve(self, ids: Codes, texts: pa.Array, rank: int = 0, owners: NDArray | None = None) -> _Texts:
        given = mask(pc.not_equal(texts, ""))
        if not given.all():
            texts, owners = texts.filter(given), np.flatnonzero(given) if owners is None else owners[given]
        return _Texts(ids, self._shelf.put(texts), rank, owners)

    def finish(self) -> BuiltGraph:
        """Number everything independently of the order of arrival. The builder is spent afterwards."""
        ids, relation_ids = self._entities.settle(), self._relations.settle()
        release_memory()
        relation_order = pc.sort_indices(relation_ids).to_numpy()
        relation_ids = relation_ids.take(relation_order)
        heads, relations, tails = (
            np.concatenate([np.zeros(0, np.int32), *(batch[column].values for batch in self._facts)])
            for column in range(3)
        )
        self._facts.clear()
        given = len(heads)
        relations = layout.positions(relation_order, len(relation_ids))[relations]
        heads, relations, tails = layout.distinct_rows((heads, relations, tails), len(ids), len(relation_ids))

        id_order = pc.sort_indices(ids).to_numpy().astype(np.int32)
        if self.relations_are_resources:
            unused = self._adopt_relation_names(ids, relation_ids)
            unused[heads] = unused[tails] = False
            id_order = id_order[~unused[id_order]]
        order = layout.by_prominence((heads, relations, tails), id_order, len(ids))
        number = layout.positions(order, len(ids))
        heads, tails = number[heads], number[tails]
        descriptions = _best(self._descriptions, number, len(order), "")
        release_memory()
        arrays = layout.adjacency((heads, relations, tails), len(order), len(relation_ids))
        duplicates = given - len(heads)
        names = self._names_of_relations(relation_ids)
        is_address = np.zeros(len(order), bool)  # a web address that is a value is its own best label
        is_address[tails[np.array([leads_to_addresses(each[0]) for each in names], bool)[relations]]] = True
        is_address[heads] = False
        del heads, relations, tails

        ids = ids.take(order)
        labels = _best(self._labels, number, len(order), None)
        labels = pc.if_else(mask(labels.is_null()) & is_address, pc.utf8_trim(ids, "<>"), labels)
        unlabelled = labels.is_null()
        labels = pc.replace_with_mask(labels, unlabelled, default_labels(ids.filter(unlabelled)))
        datatype_names, datatypes = self._datatype_table(number, len(order))
        store = GraphStore(
            **arrays,
            id_order=number[id_order],
            datatypes=datatypes,
            entity_ids=StringTable.of(ids),
            labels=StringTable.of(labels),
            descriptions=StringTable.of(descriptions),
            relation_ids=relation_ids.to_pylist(),
            relation_labels=[each[0] for each in names],
            relation_aliases=[each[1:] for each in names],
            datatype_names=datatype_names,
        )
        return BuiltGraph(store, self._further_names(number, labels), duplicates)

    def _adopt_relation_names(self, ids: pa.Array, relation_ids: pa.Array) -> NDArray[np.bool_]:
        """Give relations the names that were stated of their ids. Returns which ids are relations."""
        is_relation = mask(pc.is_in(ids, relation_ids))
        for batch in [*sorted(self._labels, key=lambda batch: batch.rank), *self._aliases]:
            codes, texts = batch.codes(), batch.fetch()
            for row in np.flatnonzero(is_relation[codes]):
                relation_id = ids[codes[row]].as_py()
                if batch.rank < LAST_RESORT or relation_id not in self._relation_names:
                    self.name_relation(relation_id, [texts[row].as_py()])
        return is_relation

    def _names_of_relations(self, relation_ids: pa.Array) -> list[list[str]]:
        defaults = default_labels(relation_ids, keep_underscores=True).to_pylist()
        return [
            list(dict.fromkeys(self._relation_names.get(relation_id) or [default]))
            for relation_id, default in zip(relation_ids.to_pylist(), defaults, strict=True)
        ]

    def _datatype_table(self, number: NDArray, entities: int) -> tuple[list[str], NDArray[np.int32]]:
        names = self._datatypes.settle()
        order = pc.sort_indices(names).to_numpy()
        place, datatypes = layout.positions(order, len(names)), np.full(entities, -1, np.int32)
        for literals, types in self._literals:
            datatypes[number[literals.values]] = place[types.values]
        return names.take(order).to_pylist(), datatypes

    def _further_names(self, number: NDArray, labels: pa.Array) -> Iterator[tuple[NDArray, pa.Array]]:
        for batch in (*self._labels, *self._aliases):
            entities, names = number[batch.codes()], batch.fetch()
            keep = (entities >= 0) & mask(pc.not_equal(names, labels.take(entities.clip(0))))
            if batch.rank >= LAST_RESORT:
                self.skipped["names in other languages (see --language)"] += int(keep.sum())
            elif keep.any():
                yield entities[keep], names.filter(keep)


def _best(batches: list[_Texts], number: NDArray, entities: int, default: str | None) -> pa.Array:
    """Each entity's winning text."""
    batches = sorted(batches, key=lambda batch: batch.rank)
    owners = number[np.concatenate([np.zeros(0, np.int32), *(batch.codes() for batch in batches)])]
    winner = np.full(entities + 1, len(owners))  # the spare place takes the texts of dropped entities, at -1
    np.minimum.at(winner, owners, np.arange(len(owners)))
    return joined([*(batch.fetch() for batch in batches), text_array([default])]).take(winner[:-1])
