import numpy as np
import pytest

from fid_kg.graph.build import graph_from_triples
from fid_kg.query import exact
from fid_kg.query.exact import ExactSearch, ExactTrace, exact_answers
from fid_kg.query.proofs import prove
from fid_kg.query.tree import Anchor, Anything, Closure, Intersect, Negate, Project, Union, along

RELATIONS = 4


def skewed_graph(rng, entities, facts):
    ends = (entities * rng.random((facts, 2)) ** 2.5).astype(int)
    return graph_from_triples((f"e{h}", f"r{row % RELATIONS}", f"e{t}") for row, (h, t) in enumerate(ends))


def random_tree(rng, entities, depth):
    kind = rng.random()
    if depth == 0:
        return Anything() if kind < 0.15 else Anchor(int(entities * rng.random() ** 3))
    below = lambda: random_tree(rng, entities, depth - 1 - (depth > 1 and rng.random() < 0.3))  # noqa: E731
    if kind < 0.5 or depth == 1:
        return along(below(), int(rng.integers(2 * RELATIONS)))
    if kind < 0.58:
        slots = rng.integers(2 * RELATIONS, size=rng.integers(1, 3)).tolist()
        return Closure(below(), tuple((slot // 2, bool(slot % 2)) for slot in slots))
    if kind < 0.68:
        return Negate(below())
    return (Intersect if kind < 0.9 else Union)(tuple(below() for _ in range(rng.integers(2, 4))))


def by_sets(node, edges, everything):
    parts = [by_sets(child, edges, everything) for child in node.children]
    if isinstance(node, Project):
        return {end for start, end in edges[node.slot] if start in parts[0]}
    if isinstance(node, Closure):
        reached, new = set(), parts[0]
        while new := {end for slot in node.slots for start, end in edges[slot] if start in new} - reached:
            reached |= new
        return reached
    if isinstance(node, Intersect | Union):
        return (set.intersection if isinstance(node, Intersect) else set.union)(*parts)
    if isinstance(node, Negate):
        return everything - parts[0]
    return {node.entity} if isinstance(node, Anchor) else everything


def edges_of(steps):
    edges = [set() for _ in range(2 * RELATIONS)]
    for start, slot, end in steps:
        edges[slot].add((start, end))
        edges[slot ^ 1].add((end, start))
    return edges


# A tiny budget makes small graphs take the routes that hubs take in large ones.
@pytest.mark.parametrize(("entities", "facts", "budget"), [(40, 120, 512), (60, 200, 1), (2500, 4000, 8)])
def test_answers_and_proofs_agree_with_plain_sets(entities, facts, budget, monkeypatch):
    monkeypatch.setattr(exact, "_SMALLEST_BUDGET", budget)
    rng = np.random.default_rng(entities)
    graph = skewed_graph(rng, entities, facts)
    heads, relations, tails = graph.facts()
    edges = edges_of(zip(heads.tolist(), (2 * relations).tolist(), tails.tolist(), strict=True))
    everything, answered = set(range(graph.num_entities)), 0
    for _ in range(300):
        query = random_tree(rng, graph.num_entities, 4)
        answers = exact_answers(graph, query)
        assert answers.tolist() == sorted(by_sets(query, edges, everything)), query
        answered += len(answers) > 0
        some = rng.permutation(answers)[:3]
        trace = ExactTrace.of(graph, query)
        one_by_one = [(entity, prove(query, entity, trace)) for entity in some[:1].tolist()]
        for entity, proof in [*zip(some.tolist(), trace.proofs(some), strict=True), *one_by_one]:
            assert all((step.source, step.target) in edges[step.slot] for step in proof)
            if not any(isinstance(node, Negate) for node in query.walk()):
                assert entity in by_sets(query, edges_of(step[:3] for step in proof), everything), query
    assert answered > 100


def test_an_intersection_never_lists_a_hub_or_a_complement():
    people = [f"p{number}" for number in range(3000)]
    graph = graph_from_triples(
        [*((each, "is", "human") for each in people), *((each, "won", "prize") for each in people[:3])]
    )
    humans, winners = Anchor(graph.find("human")).heads(0), Anchor(graph.find("prize")).heads(1)
    search = ExactSearch(graph, Intersect((~~humans, Anything(), Anything().heads(0), winners)))
    assert [graph.label(entity) for entity in search.answers()] == people[:3]
    assert max(map(len, search._found.values())) == 3
