"""Our PCST against PyG's and pcst_fast: `python -m benchmarks.pcst DATA_FOLDER --peer-python PYTHON`.

PYTHON has torch, torch-geometric, pandas, pcst_fast and NumPy 1: under NumPy 2 pcst_fast gives wrong indices.
Both sides get the same graphs (the gold entity's whole neighbourhood in MetaQA) and the same embeddings.
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.retrieval import read_rows
from fid_kg.config.retrieval import RetrievalConfig
from fid_kg.index.build import build_index
from fid_kg.index.index import Index
from fid_kg.models.embedder import TextEmbedder
from fid_kg.records import readable
from fid_kg.retrieval.neighbourhood import neighbourhood
from fid_kg.retrieval.nodes import NodeSearch
from fid_kg.retrieval.pcst import node_prizes, relation_prizes, retrieve_tree, steiner_instance
from fid_kg.retrieval.steiner import solve_pcst

CONFIG = RetrievalConfig(method="pcst")


def run_ours(case: dict[str, np.ndarray], nodes: np.ndarray, relations: np.ndarray) -> dict[str, float]:
    """Also adds the solver's input to `case`, for pcst_fast."""
    edges, question, vectors = case["edges"], case["question"], nodes[case["entities"]]
    started = time.process_time()
    similarities = vectors @ question, relations @ question
    facts = retrieve_tree(edges, case["relations"], *similarities, CONFIG)[0]
    retrieval = time.process_time() - started
    on_nodes = node_prizes(similarities[0], CONFIG.prized_nodes)
    on_edges = relation_prizes(similarities[1], case["relations"], CONFIG.prized_relations)
    pairs, prizes, costs, _ = steiner_instance(edges, on_nodes, on_edges, CONFIG.edge_cost)
    case.update(pairs=pairs, prizes=prizes, costs=costs)
    started = time.process_time()
    kept_nodes, kept_edges = solve_pcst(pairs, prizes, costs)
    solver = time.process_time() - started
    objective = prizes[kept_nodes].sum() - costs[kept_edges].sum()
    return {"retrieval": retrieval, "solver": solver, "facts": len(facts), "objective": objective}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peer-python", required=True)
    parser.add_argument("--limit", type=int, default=50, help="questions for each number of hops")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        build_index([options.data / "metaqa/kb.txt"], folder / "index")
        index, embedder = Index.open(folder / "index"), TextEmbedder()
        graph = index.graph
        nodes = NodeSearch(graph, embedder, index.fingerprint).table
        relations = embedder.embed([readable(label) for label in graph.relation_labels])
        np.savez(folder / "vectors.npz", nodes=nodes, relations=relations)
        ours = []
        for hops, reach in ((1, 2), (2, 2), (3, 3)):
            rows = read_rows(options.data / f"metaqa/{hops}hop-test.jsonl", gold_entities=True)
            for question, _ in random.Random(0).sample(rows, options.limit):
                start = np.array([graph.find(entity.id) for entity in question.entities or ()])
                around = neighbourhood(graph, start, reach, graph.num_facts)
                entities, local = np.unique(
                    np.column_stack([around.source, around.target]), return_inverse=True
                )
                case = {
                    "entities": entities,
                    "edges": local.reshape(-1, 2),
                    "relations": around.slot >> 1,
                    "question": embedder.embed([question.text])[0],
                }
                if not ours:
                    run_ours(case, nodes, relations)  # compiles
                ours.append(run_ours(case, nodes, relations))
                np.savez(folder / f"case-{len(ours):05}.npz", **case)
        command = [options.peer_python, Path(__file__).with_name("pcst_peer.py"), folder]
        peer = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    print("hops  retrieval ms ours/PyG  ratio  solver ms ours/peer  facts ours/PyG  objective % gw/strong")
    groups = {str(hops + 1): slice(hops * options.limit, (hops + 1) * options.limit) for hops in range(3)}
    for name, rows in (groups | {"all": slice(None)}).items():
        a, b = ({key: np.array([row[key] for row in side[rows]]) for key in side[0]} for side in (ours, peer))
        print(
            f"{name:4}{1000 * a['retrieval'].mean():14.2f} /{1000 * b['retrieval'].mean():7.1f}"
            f"{b['retrieval'].mean() / a['retrieval'].mean():7.1f}"
            f"{1000 * a['solver'].mean():12.2f} /{1000 * b['solver'].mean():7.2f}"
            f"{a['facts'].mean():9.0f} /{b['facts'].mean():5.0f}"
            f"{100 * (a['objective'] / b['gw']).mean():14.1f} /"
            f"{100 * (a['objective'] / b['strong']).mean():6.1f}"
        )


if __name__ == "__main__":
    main()
