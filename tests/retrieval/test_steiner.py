from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fid_kg.config.retrieval import RetrievalConfig
from fid_kg.retrieval.pcst import node_prizes, relation_prizes, retrieve_tree
from fid_kg.retrieval.steiner import solve_pcst

AMOUNTS = st.sampled_from([0.0, 0.0, 0.5, 1.0, 1.5, 3.0])


def brute_force(edges, prizes, costs):
    graph, best = nx.MultiGraph(), 0.0
    graph.add_nodes_from(range(len(prizes)))
    graph.add_weighted_edges_from((*edge, cost) for edge, cost in zip(edges, costs, strict=True))
    for size in range(1, len(prizes) + 1):
        for nodes in combinations(graph, size):
            worth = sum(prizes[node] for node in nodes)
            if worth > best and nx.is_connected(part := graph.subgraph(nodes)):
                best = max(best, worth - nx.minimum_spanning_tree(part).size("weight"))
    return best


def objective(edges, prizes, costs):
    nodes, kept = solve_pcst(edges, prizes, costs)
    tree = nx.MultiGraph([tuple(edges[edge]) for edge in kept])
    tree.add_nodes_from(nodes)
    assert nx.is_tree(tree) and len(tree) == len(nodes)
    return sum(prizes[node] for node in nodes) - sum(costs[edge] for edge in kept)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(AMOUNTS, min_size=1, max_size=6), st.data())
def test_any_graph_gives_a_tree_within_the_goemans_williamson_bound(prizes, data):
    node = st.integers(0, len(prizes) - 1)
    edges = data.draw(st.lists(st.tuples(node, node), max_size=9))
    costs = [data.draw(AMOUNTS) for _ in edges]
    found, best = objective(edges, prizes, costs), brute_force(edges, prizes, costs)
    assert max(prizes) <= found <= best
    assert sum(prizes) - found <= 2 * (sum(prizes) - best)


def test_the_objective_averages_99_percent_of_brute_force():
    generator, ratios = np.random.default_rng(0), []
    for _ in range(60):
        prizes = generator.uniform(0.1, 2.5, 7) * (generator.permutation(7) < 4)
        instance = generator.integers(7, size=(11, 2)).tolist(), prizes, generator.uniform(0, 1, 11)
        ratios.append(objective(*instance) / brute_force(*instance))
    assert np.mean(ratios) >= 0.99


@pytest.mark.parametrize(
    "instance", [([[0, 2]], [1, 1], [1]), ([[0, 1]], [1, -1], [1]), ([[0, 1]], [1, 1], [])]
)
def test_a_malformed_instance_is_refused(instance):
    with pytest.raises(ValueError):
        solve_pcst(*instance)


def test_prizes_follow_the_paper():
    assert node_prizes(np.array([0.1, 0.9, 0.5, 0.7]), 3).tolist() == [0, 3, 1, 2]
    prizes = relation_prizes(np.array([0.9, 0.8, 0.7, 0.1, 1.0]), np.array([0, 0, 1, 2, 2, 2, 2, 3]), 3)
    np.testing.assert_allclose(prizes, [1.5, 1.5, 1.485, 0.25, 0.25, 0.25, 0.25, 0])


@pytest.mark.parametrize("seed", range(20))
def test_a_cut_tree_is_connected_at_every_length_and_best_first(seed):
    generator = np.random.default_rng(seed)
    edges, relations = generator.integers(40, size=(120, 2)), generator.integers(3, size=120)
    config = RetrievalConfig(max_facts=int(generator.integers(1, 12)))
    order, _, worth = retrieve_tree(edges, relations, generator.random(40), generator.random(3), config)
    assert 0 < len(order) == len(set(order)) <= config.max_facts
    assert all(nx.is_connected(nx.Graph(edges[order[: n + 1]].tolist())) for n in range(len(order)))
    assert worth.tolist() == sorted(worth, reverse=True)
