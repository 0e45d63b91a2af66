from importlib.resources import files

import pytest

from fid_kg.config.encoder import EncoderConfig
from fid_kg.config.ngdb import Budget
from fid_kg.errors import UserError
from fid_kg.index.build import build_index
from fid_kg.query.answers import QueryEngine
from fid_kg.sample.turing import HELD_OUT, QUERY, turing_example
from fid_kg.training.ngdb import train_ngdb

KNOWN = ["University of Toronto", "Université de Montréal"]


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("turing")
    return folder, turing_example(folder)


@pytest.fixture(scope="module")
def engine(example):
    return QueryEngine.open(example[0] / "incomplete", example[0] / "predictor")


@pytest.fixture(scope="module")
def private(tmp_path_factory):
    """An encoder over the sample, in which one person's employer is protected."""
    folder = tmp_path_factory.mktemp("private")
    policy = {"protect": [{"head": "Jim Gray", "relation": "worked at"}]}
    index = build_index(files("fid_kg") / "sample/facts.csv", folder / "index", policy=policy)
    train_ngdb(
        index.path, folder / "gqe", EncoderConfig(name="gqe", dimension=16), Budget(max_steps=5), holdout=0
    )
    return index, QueryEngine.open(index, folder / "gqe")


def test_the_held_out_award_is_recovered(example):
    folder, result = example
    assert QueryEngine.open(folder / "incomplete").run(QUERY).ids == KNOWN
    assert [(each.label, each.score, each.predicted) for each in result][:2] == [(n, 1, False) for n in KNOWN]
    # The graph says little to tell LeCun from the one other researcher of the field without the award.
    [recovered] = [answer for answer in result.answers[2:4] if answer.label == "New York University"]
    assert recovered.predicted
    assert [fact[:3] for fact in recovered.proof if fact.predicted] == [HELD_OUT]
    assert len(recovered.proof) == 3


def test_predictions_follow_the_known_answers_and_fill_a_limit(engine):
    result = engine.run(QUERY)
    scores = [answer.score for answer in result]
    assert (len(result), result.count) == (12, 2)
    assert scores == sorted(scores, reverse=True) and scores[2] < 1
    assert engine.run(f"{QUERY} LIMIT 2").ids == engine.run(QUERY, predictions=0).ids == KNOWN
    assert engine.run(f"{QUERY} LIMIT 14").ids[:12] == result.ids
    for offset in (1, 4):
        assert engine.run(f"{QUERY} OFFSET {offset} LIMIT 3").ids == result.ids[offset : offset + 3]


def test_filters_and_known_facts_bind_predictions_too(engine):
    query = """SELECT ?x { ?x field cryptography ; birthYear ?y FILTER(?y > 1945 && ?x != <Andrew Yao>)
                           MINUS { ?x bornIn London } }"""
    predicted = [answer for answer in engine.run(query, predictions=500) if answer.predicted]
    assert predicted
    assert not {"Andrew Yao", "Geoffrey Hinton", "Tim Berners-Lee"} & {answer.label for answer in predicted}
    for answer in predicted:
        assert all(int(fact.tail) > 1945 for fact in answer.proof if fact.relation == "birth year")
        assert any(fact.predicted for fact in answer.proof)


def test_an_encoder_ranks_and_the_search_proves(private):
    _, engine = private
    query = "SELECT ?x { ?x field databases }"
    result, tree = engine.run(query), engine.check(query)
    predicted = [answer for answer in result if answer.predicted]
    logits = engine.predictor._encoder.scores([tree])[0, [engine.graph.find(each.id) for each in predicted]]
    assert len(predicted) == 10 and not result.notes
    assert logits.tolist() == sorted(logits.tolist(), reverse=True)
    assert all(answer.proof[0].predicted for answer in predicted)
    assert "no operator" in engine.run("SELECT ?x { ?x field databases MINUS { ?x bornIn London } }").notes[0]


def test_a_protected_slot_is_never_predicted(private, example):
    index, engine = private
    result = engine.run("SELECT ?x { <Jim Gray> workedAt ?x }")
    assert not result.ids and "privacy policy" in result.notes[0]
    for patterns in ("?x workedAt <Microsoft Research>", "?p field databases ; workedAt ?x"):
        result = engine.run(f"SELECT ?x {{ {patterns} }}", predictions=1000)
        facts = {fact[:2] for answer in result for fact in answer.proof}
        assert len(facts) > 2 and ("Jim Gray", "worked at") not in facts
    with pytest.raises(UserError, match="polic"):
        QueryEngine.open(index, example[0] / "predictor")
