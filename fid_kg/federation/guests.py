"""Guests: entities that other parties share and this one lacks.

After training a party gets their rows, without names, so that it can predict its own relations for them: a
film that it has no fact about may still have a genre. The rows are sealed against the coordinator.
"""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from safetensors.torch import load_file

from fid_kg.config.ngdb import SearchConfig
from fid_kg.federation.masking import open_box, seal_box
from fid_kg.federation.messages import Message, decode, encode
from fid_kg.federation.session import Session
from fid_kg.federation.tables import read_table
from fid_kg.folders import checkpoint_folder
from fid_kg.graph.strings import StringTable, text_array
from fid_kg.graph.view import GraphView
from fid_kg.models.device import default_device
from fid_kg.models.link_predictor import LinkPredictor
from fid_kg.query.calibration import Calibration
from fid_kg.query.fuzzy import FuzzySearch
from fid_kg.query.runs import WEIGHTS


def lend(session: Session) -> NDArray[np.uint8]:
    """The shared rows that some party lacks, each from its first holder."""
    own, rows = session.shared("entities")
    is_lent = np.bitwise_count(rows.holders) < len(session.identity.members)
    is_lent &= rows.first_held_by(session.identity.position)
    lent = {"numbers": rows.numbers[is_lent], "rows": read_table(session.state(), "entities")[own[is_lent]]}
    return np.frombuffer(seal_box(session.secret, "guests", encode(lent)), np.uint8)


def borrow(session: Session, boxes: Iterable[NDArray]) -> Message:
    """A party with a policy takes none: it could not tell a guest whose slot it protects."""
    lent = [decode(open_box(session.secret, "guests", box.tobytes())) for box in boxes]
    numbers, rows = (np.concatenate([each[name] for each in lent]) for name in ("numbers", "rows"))
    kept = np.flatnonzero((session.placement("entities").own(numbers) < 0) & (not session.source.policy))
    kept = kept[np.lexsort(rows[kept, :2].T)]  # an order that does not depend on the hashes' key
    return {"numbers": numbers[kept], "rows": rows[kept]}


def search_with_guests(run: Path, graph: GraphView, rows: NDArray, config: SearchConfig) -> FuzzySearch:
    """Guests follow the graph's own entities, with no id and no fact."""
    folder, store = checkpoint_folder(run, "ngdb"), graph._store
    weights = load_file(folder / WEIGHTS)
    links = LinkPredictor(torch.cat([weights["entities"], torch.tensor(rows)]), weights["slots"])
    ids = StringTable.of(pa.concat_arrays([graph.ids(), text_array([""] * len(rows))]))
    longer = replace(store, entity_starts=np.pad(store.entity_starts, (0, len(rows)), "edge"), entity_ids=ids)
    calibration = Calibration.load(folder, len(links.slots))
    return FuzzySearch(links.to(default_device()), GraphView(longer), config, calibration)
