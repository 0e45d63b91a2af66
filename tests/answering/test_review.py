"""Questions in other words than the evidence's."""

from pathlib import Path

import pytest

from fid_kg.errors import UserError
from fid_kg.index.build import build_index
from fid_kg.pipeline import Pipeline
from tests.serve.world import pipeline_with, shared_pipeline

SHIPPING = Path(__file__).parents[2] / "benchmarks/fields/shipping"


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    out, shared = tmp_path_factory.mktemp("shipping") / "index", shared_pipeline()
    build_index(SHIPPING / "facts.csv", out, passages=SHIPPING / "passages.jsonl")
    pipeline = Pipeline.open(out, shared.inference)
    pipeline.reader, pipeline.builder.embedder = shared.reader, shared.builder.embedder
    return pipeline


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        ("Who commands the Polar Quest?", "Eirik Nygaard"),
        ("What does the Polar Quest transport?", "liquefied gas"),  # not its home port
        ("Which company does Amber Dawn belong to?", "Meridian Freight"),  # not a name from its passage
        ("Who insures the owner of the Northern Tern?", "Skagen Mutual"),
        ("Which competitor did Meridian Freight acquire?", "Delta Cargo"),
        ("Who is the captain of Marigold?", None),
        ("Who is Kari Lunde married to?", None),
        ("What is the population of Bergen?", None),
    ],
)
def test_other_words_are_understood_and_other_questions_refused(pipeline, question, expected):
    answer = pipeline.ask(question)
    assert answer.answer == expected
    assert answer.supported == (0 < answer.confidence < 1) == (expected is not None)


def test_a_wrong_model_is_named_before_any_question(tmp_path, tiny_t5):
    with pytest.raises(UserError, match=r"config\.json"):
        Pipeline.open(shared_pipeline().index.path, tmp_path)
    with pytest.raises(UserError, match="not a BERT cross-encoder"):
        pipeline_with(checker=tiny_t5).warm_up()
