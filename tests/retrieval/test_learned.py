import json
from dataclasses import replace

import pytest
import torch

from fid_kg.cli.app import main
from fid_kg.errors import UserError
from fid_kg.index.build import build_index
from fid_kg.records import Gold, Question
from fid_kg.retrieval.chain_model import ChainModel
from fid_kg.training.retriever import train_retriever
from tests.retrieval.library import about, best_nodes, library, traverse, triples

# No wording names its relations, so only training can tell what it means.
TEMPLATES = {
    "which house put out {}": ["published_by"],
    "what is the cradle of the mind behind {}": ["written_by", "born_in"],
    "on which shelves stand the siblings of {}": ["written_by", "~written_by", "has_genre"],
}


@pytest.fixture(scope="module")
def retriever(library_index, tmp_path_factory):
    folder = tmp_path_factory.mktemp("learned")
    rows = [
        {"question": template.format(book), "entities": [book], "answers": sorted(traverse(book, *chain))}
        for template, chain in TEMPLATES.items()
        for book in (f"Book {n}" for n in range(15))
    ]
    questions = folder / "questions.jsonl"
    questions.write_text("\n".join(map(json.dumps, rows)))
    options = ["--dev", questions, "--out", folder / "run", "--max-steps", 50, "--batch-size", 16]
    main(list(map(str, ["train-retriever", library_index.path, questions, *options])))
    return folder / "run"


@pytest.mark.parametrize("template", TEMPLATES)
def test_one_model_learns_one_to_three_hops_for_unseen_entities(builder, retriever, template):
    chain = TEMPLATES[template]
    [example] = builder(retriever=retriever).build([about(f"Please tell me {template}?", "Book 57")])
    assert best_nodes(example) == traverse("Book 57", *chain)
    assert [relation for _, relation, _ in triples(example)[: len(chain)]] == [r.lstrip("~") for r in chain]


def test_it_serves_a_graph_with_other_entities_and_a_new_relation(builder, retriever, tmp_path):
    facts = [(f"New {head}", relation, f"New {tail}") for head, relation, tail in library()]
    index = build_index([*facts, ("New Book 1", "award", "Gold Quill")], tmp_path / "index")
    question = about("what is the cradle of the mind behind {}", "New Book 1")
    assert best_nodes(builder(index, retriever=retriever).build([question])[0]) == {"New Town 1"}


def test_a_path_that_does_not_fit_is_left_out_whole(builder, retriever):
    question = about("on which shelves stand the siblings of {}", "Book 57")
    [example] = builder(retriever=retriever, max_facts=4).build([question])
    assert sum(edge.score == example.subgraph.edges[0].score for edge in example.subgraph.edges) == 3


def test_padding_changes_no_likelihood():
    torch.manual_seed(0)
    model = ChainModel("none", 8, ["a"], 3, size=16).eval()
    relations, sentences = model.relations(["a", "b"], torch.randn(2, 8)), torch.randn(2, 8)
    words, chains = [torch.randn(3, 8), torch.randn(7, 8)], [(1,), (0, 3, 2)]
    together = model.log_likelihood(model.read(words, [3, 0], sentences), relations, chains)
    alone = model.log_likelihood(model.read(words[:1], [3], sentences[:1]), relations, chains[:1])
    torch.testing.assert_close(together[:1], alone)


def test_questions_that_teach_nothing_are_explained(library_index, tmp_path):
    asked = about("who wrote {}", "Book 1")
    pairs = [(asked, Gold(("Nobody Known",))), (replace(asked, entities=()), Gold()), (Question(""), Gold())]
    with pytest.raises(UserError, match=r"0 of 3 .* 2 mention no entity, 1 have no answer"):
        train_retriever(library_index, pairs, tmp_path / "run")
