import json
from fid_kg.graph.strings import text_array


def read_passages(files, graph, skipped):
    for f in files:
        rows = [json.loads(l) for l in open(f)]
        yield [text_array([str(r[k]) for r in rows]) for k in ("id", "title", "text")]
