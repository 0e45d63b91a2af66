"""Shorthands for reading a graph and looking at the result."""

from tempfile import gettempdir

from fid_kg.config.index import IndexConfig
from fid_kg.graph.build import GraphBuilder
from fid_kg.graph.formats.sources import read_graphs
from fid_kg.graph.view import GraphView


def build(source, **options):
    builder = GraphBuilder()
    read_graphs(source, builder, IndexConfig(**options), gettempdir())
    built = builder.finish()
    built.aliases = list(built.aliases)
    return built, +builder.skipped


def read(source, **options):
    return GraphView(build(source, **options)[0].store)


def facts(graph):
    """As labels."""
    rows = zip(*graph.facts(), strict=True)
    return sorted((graph.label(h), graph.relation_labels[r], graph.label(t)) for h, r, t in rows)


def aliases(built):
    ids = built.store.entity_ids
    return {
        (ids[e], name)
        for entities, names in built.aliases
        for e, name in zip(entities, names.to_pylist(), strict=True)
    }


def write(folder, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
