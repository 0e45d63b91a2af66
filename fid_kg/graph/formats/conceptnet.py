"""ConceptNet's assertions: edge URI, relation, start, end and JSON, separated by tabs."""

import re
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fid_kg.errors import UserError
from fid_kg.graph.build import GraphBuilder
from fid_kg.graph.formats.files import read_lines, shorten
from fid_kg.graph.strings import mask
from fid_kg.graph.view import GraphView
from fid_kg.progress import track

_RELATIONS = frozenset(
    """antonym atlocation capableof causes causesdesire createdby definedas derivedfrom desires distinctfrom
    entails etymologicallyderivedfrom etymologicallyrelatedto formof hasa hascontext hasfirstsubevent
    haslastsubevent hasprerequisite hasproperty hassubevent instanceof isa locatednear madeof mannerof
    motivatedbygoal notcapableof notdesires nothasproperty partof receivesaction relatedto similarto symbolof
    synonym usedfor""".split()  # noqa: SIM905
)
_SAMPLE = 2_000


def read_conceptnet(path: Path, builder: GraphBuilder, languages: list[str] | None) -> None:
    """Keep the edges with both ends in `languages`. All senses of a term become one entity, `/c/en/dog`."""
    concept = "^/c/" + (f"(?:{'|'.join(map(re.escape, languages))})/" if languages else "")
    kept = 0
    for block in track(read_lines(path), f"Reading {path.name}, blocks of 16 MB"):
        lines = block.filled()
        fields = pc.split_pattern(lines.text, "\t", max_splits=4)
        is_whole = (pc.list_value_length(fields).to_numpy() == 5) & mask(pc.ends_with(lines.text, "}"))
        if not is_whole.all():
            row = int(is_whole.argmin())
            problem = (
                f"expected an edge, relation, start, end and JSON, found {shorten(lines.text[row].as_py())}"
            )
            raise UserError.at(
                path, lines.numbers[row], f"{problem}. If the file is cut short, fetch it again."
            )
        starts = fields.offsets.to_numpy()[:-1]
        is_link = mask(pc.equal(fields.values.take(starts + 1), "/r/ExternalURL"))
        starts = starts[~is_link]
        for column in (2, 3):
            starts = starts[mask(pc.match_substring_regex(fields.values.take(starts + column), concept))]
        heads, tails = (_term(fields.values.take(starts + column)) for column in (2, 3))
        differ = mask(pc.not_equal(heads, tails))
        builder.add_facts(heads.filter(differ), fields.values.take(starts[differ] + 1), tails.filter(differ))
        builder.skipped["ConceptNet links to web pages"] += int(is_link.sum())
        builder.skipped["ConceptNet edges in other languages (see --language)"] += int(
            (~is_link).sum()
        ) - len(starts)
        builder.skipped["ConceptNet edges between senses of one term"] += int((~differ).sum())
        kept += len(starts)
    if not kept:
        raise UserError.at(
            path,
            None,
            f"no edge is in the language {','.join(languages or ['all'])!r}. Choose another --language.",
        )


def _term(uris: pa.Array) -> pa.Array:
    return pc.struct_field(pc.extract_regex(uris, r"^(?P<term>/c/[^/]*/[^/]*)"), "term")


def looks_like_conceptnet(graph: GraphView) -> bool:
    """Whether ConceptNet's relations join mostly lower-case terms here, as in the many extracts of it."""
    if not graph.num_facts:
        return False
    entities = np.unique(np.linspace(0, graph.num_entities - 1, _SAMPLE).astype(np.int64))
    labels = [graph.label(entity) for entity in entities.tolist()]
    is_known = np.array(
        [re.sub(r"[\W_]", "", label.lower()) in _RELATIONS for label in graph.relation_labels]
    )
    uses = is_known[graph.slots(entities).slot // 2]
    return bool(uses.sum() > 0.7 * len(uses) and np.mean([label == label.lower() for label in labels]) > 0.9)
