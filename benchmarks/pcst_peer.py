"""The NumPy 1 side of `benchmarks.pcst`. It imports nothing of ours."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from pcst_fast import pcst_fast
from torch_geometric.data import Data
from torch_geometric.llm.utils.backend_utils import retrieval_via_pcst


def run_peer(case: dict[str, np.ndarray], nodes: np.ndarray, relations: np.ndarray) -> dict[str, float]:
    edges = case["edges"]
    graph = Data(
        x=torch.from_numpy(nodes[case["entities"]]),
        edge_index=torch.from_numpy(edges.T.copy()),
        edge_attr=torch.from_numpy(relations[case["relations"]]),
        node_idx=case["entities"],
        edge_idx=np.arange(len(edges)),
    )
    node_table = pd.DataFrame({"node_attr": case["entities"]})
    edge_table = pd.DataFrame({"src": edges[:, 0], "edge_attr": case["relations"], "dst": edges[:, 1]})
    started = time.process_time()
    found, _ = retrieval_via_pcst(graph, torch.from_numpy(case["question"]), node_table, edge_table)
    result = {"retrieval": time.process_time() - started, "facts": found.edge_attr.shape[0]}
    for pruning in ("strong", "gw"):
        started = time.process_time()
        kept_nodes, kept_edges = pcst_fast(case["pairs"], case["prizes"], case["costs"], -1, 1, pruning, 0)
        result["solver"] = time.process_time() - started
        result[pruning] = case["prizes"][kept_nodes].sum() - case["costs"][kept_edges].sum()
    return result


if __name__ == "__main__":
    if not np.__version__.startswith("1."):
        sys.exit(f"--peer-python has NumPy {np.__version__}; pcst_fast needs NumPy 1.")
    folder = Path(sys.argv[1])
    vectors = dict(np.load(folder / "vectors.npz"))
    json.dump(
        [run_peer(dict(np.load(path)), **vectors) for path in sorted(folder.glob("case-*"))], sys.stdout
    )
