from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fid_kg.graph.build import graph_from_triples
from fid_kg.privacy.answers import split_answers
from fid_kg.query.tree import Anchor, Intersect, Project, Union

ENTITIES, RELATIONS = 5, 2
EMPTY = graph_from_triples(
    [("0", str(r), "0") for r in range(RELATIONS)], {str(e): "" for e in range(ENTITIES)}
)
entities, relations = st.integers(0, ENTITIES - 1), st.integers(0, RELATIONS - 1)
trees = st.recursive(
    st.builds(Project, st.builds(Anchor, entities), relations, st.booleans()),
    lambda inner: (
        st.builds(Project, inner, relations, st.booleans())
        | st.builds(Intersect, st.tuples(inner, inner))
        | st.builds(Union, st.tuples(inner, inner))
    ),
    max_leaves=4,
)


def derivations(node, entity, facts):
    """Every set of facts that proves the entity."""
    if isinstance(node, Anchor):
        return {frozenset()} if entity == node.entity else set()
    if isinstance(node, Project):
        edges = [(other, node.relation, entity)[:: -1 if node.inverse else 1] for other in range(ENTITIES)]
        return {
            before | {edge}
            for other, edge in enumerate(edges)
            if edge in facts
            for before in derivations(node.source, other, facts)
        }
    first, second = (derivations(part, entity, facts) for part in node.parts)
    return first | second if isinstance(node, Union) else {a | b for a, b in product(first, second)}


def graph_of(facts):
    return EMPTY.with_facts(np.array(list(facts), np.int64).reshape(-1, 3))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.dictionaries(st.tuples(entities, relations, entities), st.booleans(), min_size=8, max_size=20), trees
)
def test_an_answer_is_private_when_every_derivation_has_a_secret(is_secret, query):
    secrets = {fact for fact in is_secret if is_secret[fact]}
    found = split_answers(graph_of(is_secret.keys() - secrets), graph_of(is_secret), query)
    proofs = {entity: derivations(query, entity, is_secret) for entity in range(ENTITIES)}
    assert found.public.tolist() == [e for e, each in proofs.items() if any(not p & secrets for p in each)]
    assert found.private.tolist() == [
        e for e, each in proofs.items() if each and all(p & secrets for p in each)
    ]


def test_an_answer_that_a_secret_negates_is_in_neither_part():
    public = [(0, 0, 1), (0, 0, 2)]
    query = Anchor(0).tails(0) - Anchor(0).tails(1)
    found = split_answers(graph_of(public), graph_of([*public, (0, 1, 2), (0, 0, 3)]), query)
    assert (found.public.tolist(), found.private.tolist()) == ([1], [3])


def test_the_audit_asks_for_private_answers_and_never_penalises_them(auditor):
    assert {case.type for case in auditor.private_cases} >= {"1p", "2p", "2i", "2u"}
    for case in auditor.private_cases:
        public, private = split_answers(auditor.public, auditor.whole, case.query)
        assert (case.easy.tolist(), case.hard.tolist()) == (public.tolist(), private.tolist())
    for case in auditor.public_cases:
        public, private = split_answers(auditor.public, auditor.whole, case.query)
        assert set(case.hard) <= set(public) and {*case.easy, *case.hard} == {*public, *private}
