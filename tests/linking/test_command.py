import json

import numpy as np
import pytest
from scipy import optimize

from entity_linking.fitting import fit_network
from entity_linking.weights import Network
from fid_kg.cli.app import main
from fid_kg.evaluation.linking import score_links
from fid_kg.index.build import build_index
from fid_kg.records import Question
from fid_kg.retrieval.linking import QuestionLinker


@pytest.fixture
def index(triples, tmp_path):
    return build_index(triples, tmp_path / "index")


def link(index, rows, *options):
    questions = index.path.with_name("questions.jsonl")
    questions.write_text("".join(json.dumps(row) + "\n" for row in rows))
    main(["link", str(index.path), str(questions), *map(str, options)])


def test_scores_by_hand():
    score = score_links([(["a", "b"], ["a", None]), ([], ["c", "d"]), (["e"], [])])
    assert (score.precision, score.recall) == pytest.approx((100 / 3, 100 / 3))
    assert (score.questions, score.gold_not_in_graph) == (3, 1)


def test_writes_links_and_reports(index, tmp_path, capsys):
    rows = [
        {"id": "a", "question": "who directed Heat", "gold_entities": ["Heat", "Atlantis"]},
        {"id": "b", "question": "who directed that one", "gold_entities": ["Top Gun"]},
        {"id": "c", "question": "who directed Heat", "entities": ["amelie", "Nowhere"]},
    ]
    link(index, rows, "--out", tmp_path / "links.jsonl")
    first, second, third = map(json.loads, (tmp_path / "links.jsonl").read_bytes().splitlines())
    assert first["entities"][0].pop("score") > 0.8
    assert first == {"id": "a", "entities": [{"id": "Heat", "label": "Heat", "start": 13, "end": 17}]}
    assert second == {"id": "b", "entities": []}
    assert [entity["id"] for entity in third["entities"]] == ["Amélie"]
    assert third["unknown"] == ["Nowhere"]
    assert "precision 100.0, recall 50.0" in capsys.readouterr().out


def acme_is_only_a_greeting(triples):
    greetings = ["Hello Acme,", "Dear Acme,", "Acme,", "Hi Acme,", "A question for Acme,"]
    films = [head for head, relation, _ in triples if relation == "directed_by"]
    return [
        {"question": f"{greeting} who directed {film}", "gold_entities": [film]}
        for film in films * 2
        for greeting in greetings
    ]


def test_a_fit_is_used_from_then_on_and_outlives_a_rebuild(index, triples, capsys):
    def links(opened):
        return {e.id for e in QuestionLinker(opened).link([Question("Thanks to Acme, who wrote 1984")])[0]}

    before = QuestionLinker(index).fingerprint
    assert links(index) == {"Acme", "1984"}
    link(index, acme_is_only_a_greeting(triples), "--fit")
    assert "held out" in capsys.readouterr().out
    assert links(index) == links(build_index(triples, index.path)) == {"1984"}
    assert QuestionLinker(index).fingerprint != before


def test_a_fit_saved_elsewhere_leaves_the_index_alone(index, triples, tmp_path, capsys):
    rows, weights, out = acme_is_only_a_greeting(triples)[:20], tmp_path / "mine.json", tmp_path / "out.jsonl"
    link(index, rows, "--fit", "--linker", weights)
    for options, is_perfect in (((), False), (("--linker", weights), True)):
        capsys.readouterr()
        link(index, rows, "--out", out, *options)
        assert ("F1 100.0" in capsys.readouterr().out) == is_perfect


def test_mistakes_get_a_message_and_spoil_nothing(index, tmp_path):
    rows, notes = [{"question": "who directed Heat", "gold_entities": ["Heat"]}], tmp_path / "notes.json"
    notes.write_text('{"mine": 1}')
    for questions, options, message in [
        (rows, (), "--out"),
        (rows, ("--out", tmp_path / "questions.jsonl"), "would replace"),
        (rows, ("--fit", "--linker", notes), "not a usable linker"),
        (rows, ("--out", tmp_path / "out", "--linker", tmp_path / "missing"), "not a usable linker"),
        ([{"question": "who directed Heat"}], ("--fit",), "gold_entities"),
        ([{"question": "who directed Heat", "gold_entities": ["Q1"]}], ("--fit",), "none of the gold"),
    ]:
        with pytest.raises(SystemExit, match=message):
            link(index, questions, *options)
    assert notes.read_text() == '{"mine": 1}'
    assert not (index.path / "linker.json").exists()


def test_fitting_reaches_the_optimum_found_without_gradients():
    rng = np.random.default_rng(0)
    features = {"x": rng.normal(size=200)}
    labels = (features["x"] ** 2 + rng.normal(size=200) > 1).astype(int)
    start = Network(("x",), np.array([[1.0, -1.0]]), np.array([1.0, 0.0]), np.array([1.0]))

    def flat(network):
        return np.concatenate([network.inputs.ravel(), network.bias, network.output])

    def loss(vector):
        logits = Network(("x",), vector[None, :2], vector[2:4], vector[4:]).logits(features)
        return (np.logaddexp(0, logits) - labels * logits).sum() + ((vector - flat(start)) ** 2).sum()

    fitted, _ = fit_network(start, [features], labels, pull=2.0, anchored=True)
    assert loss(flat(fitted)) == pytest.approx(
        optimize.minimize(loss, flat(fitted), method="Powell").fun, abs=0.01
    )
    assert loss(flat(fitted)) < loss(flat(start)) - 10
