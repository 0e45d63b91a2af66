import networkx as nx
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fid_kg.graph.build import graph_from_triples
from fid_kg.retrieval.neighbourhood import neighbourhood
from fid_kg.retrieval.seeds import Seed
from fid_kg.retrieval.selection import triple_of
from fid_kg.retrieval.supervision import chain_targets
from fid_kg.retrieval.walk import Frontier

NAMES = st.sampled_from("abcdef")
FACTS = st.sets(st.tuples(NAMES, st.sampled_from("pq"), NAMES), min_size=1, max_size=12)


def named(graph, step):
    head, relation, tail = triple_of(step)
    return graph.entity_id(head), graph.relation_ids[relation], graph.entity_id(tail)


@settings(derandomize=True, max_examples=80, deadline=None)
@given(FACTS)
def test_two_hops_reach_what_a_plain_join_reaches(facts):
    graph = graph_from_triples(facts)
    steps = [(h, (r, 0), t) for h, r, t in facts] + [(t, (r, 1), h) for h, r, t in facts]
    start, frontier = graph.entity_id(0), Frontier.at(graph, 0)
    expected = {
        (first, second, end)
        for source, first, middle in steps
        for via, second, end in steps
        if (source, via) == (start, middle) and (second, end) != ((first[0], 1 - first[1]), start)
    }
    for _ in range(2):
        frontier = frontier.advance(np.arange(len(frontier.options.slot)), 100)
    paths = [path for chain in range(len(frontier.sizes)) for path in frontier.paths(chain, 100)]
    found = [
        (*((graph.relation_ids[s >> 1], s & 1) for _, s, _ in p), graph.entity_id(p[1][2])) for p in paths
    ]
    assert sorted(found) == sorted(expected)
    assert all(a[0] == 0 and a[2] == b[0] and {named(graph, a), named(graph, b)} <= facts for a, b in paths)


@settings(derandomize=True, max_examples=80, deadline=None)
@given(FACTS, st.integers(1, 3), st.integers(1, 14))
def test_a_neighbourhood_matches_networkx(facts, hops, limit):
    graph = graph_from_triples(facts)
    near = nx.ego_graph(nx.Graph([(h, t) for h, _, t in facts]), graph.entity_id(0), hops - 1)
    expected = {fact for fact in facts if fact[0] in near or fact[2] in near}
    found = [
        named(graph, step) for step in zip(*neighbourhood(graph, np.array([0]), hops, limit)[:3], strict=True)
    ]
    assert set(found) <= expected
    assert len(found) == len(set(found)) == min(limit, len(expected))


def test_a_hub_is_capped_by_relation():
    graph = graph_from_triples([(f"n{n}", "a_crowd", "hub") for n in range(5000)] + [("hub", "rare", "z")])
    start = Frontier.at(graph, graph.find("hub"))
    assert sorted(start.advance(np.arange(2), 10).sizes) == [1, 11]
    assert graph.find("z") in neighbourhood(graph, start.entity, 2, 4).target


def test_supervision_prefers_the_whole_answer_set_to_a_shorter_coincidence():
    facts = [("a", "by", "p"), ("b", "by", "p"), ("c", "by", "p")]
    graph = graph_from_triples([*facts, ("a", "genre", "x"), ("b", "genre", "x"), ("c", "genre", "y")])
    answers = np.array([graph.find("x"), graph.find("y")])
    [targets] = chain_targets(graph, [Seed(graph.find("a"))], answers, 3, np.zeros(2))
    assert max(targets, key=targets.get) == (0, 1, 2)
