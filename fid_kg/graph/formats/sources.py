from pathlib import Path
from fid_kg.graph.strings import text_array


def list_files(paths):
    return [f for p in map(Path, paths) for f in (sorted(p.iterdir()) if p.is_dir() else [p])]


def read_graphs(graphs, builder, config, exclude=()):
    import re

    files = list_files([graphs] if isinstance(graphs, str | Path) else graphs)
    for f in files:
        t = (
            re.sub(r"\\u([0-9A-Fa-f]{4})", lambda m: chr(int(m[1], 16)), f.read_text())
            .encode("utf-16", "surrogatepass")
            .decode("utf-16")
        )
        rows = [l.split("\t" if "\t" in l else "|") for l in t.split("\n") if l]
        col = lambda i: text_array([r[i] for r in rows])
        if f.name == "wikidata5m_entity.txt":
            builder.add_labels(col(0), col(1))
            builder.add_aliases(
                text_array([r[0] for r in rows for a in r[2:]]), text_array([a for r in rows for a in r[2:]])
            )
        elif f.name == "wikidata5m_text.txt":
            builder.add_descriptions(col(0), col(1))
        elif f.name == "wikidata5m_relation.txt":
            for r in rows:
                builder.name_relation(r[0], r[1:])
        else:
            builder.add_facts(col(0), col(1), col(2))
    return files
