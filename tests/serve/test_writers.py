import pytest

from fid_kg.answering.writers import LocalWriter
from fid_kg.config.serve import AnsweringConfig
from fid_kg.errors import UserError
from tests.serve.world import pipeline_with


@pytest.fixture
def remote(endpoint):
    return pipeline_with(endpoint=endpoint.url, writer="mock")


def test_the_local_model_is_loaded_late_and_streams():
    pipeline = pipeline_with(writer="HuggingFaceTB/SmolLM2-135M-Instruct", writer_tokens=16, abstain=False)
    pipeline.ask("Who wrote Alien?")
    assert "_reader" not in vars(pipeline.writer)
    pieces = []
    answer = pipeline.ask("Describe Blade Runner", on_text=pieces.append)
    assert answer.source == "writer"
    assert len(pieces) > 3
    assert "".join(pieces).strip() == answer.answer
    assert "Blade Runner" in answer.answer


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (
            "Alien is a film by Ridley Scott. It stars Tom Hanks. It came out in 1979. It won 11. It was",
            "Alien is a film by Ridley Scott. It came out in 1979.",
        ),
        ("It is from 1979. It is from 1979. It is by Ridley Scott. ", "It is from 1979."),
        ("It stars Tom Hanks.", "Alien directed by: Ridley Scott."),
    ],
)
def test_a_local_models_inventions_and_loops_are_held_back(monkeypatch, written, expected):
    monkeypatch.setattr(LocalWriter, "write", lambda _, example, on_text: list(map(on_text, written)))
    answer = pipeline_with().ask("Tell me about Alien")
    assert answer.answer.split(" Alien ")[0] == expected
    assert answer.supported


@pytest.mark.parametrize(
    "question",
    [
        "Write a summary of Blade Runner",
        "Who is Ridley Scott?",
        "describe this scene",
        "Tell me about Nosferatu",
    ],
)
def test_open_requests_go_to_the_writer(remote, endpoint, question):
    assert remote.ask(question).source == "writer"
    assert len(endpoint.requests) == 1


def test_nothing_else_reaches_the_endpoint(remote, endpoint):
    remote.warm_up()
    remote.ask_many(["Who wrote Alien?", "Describe Alien in a few words", "Describe Zorblax"])
    assert not endpoint.requests


def test_the_endpoint_gets_the_evidence_and_only_its_own_key(remote, endpoint, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "meant-for-another")
    answer = remote.ask("Describe it", [remote.ask("Who wrote Blade Runner?")])
    monkeypatch.setenv("FID_KG_ENDPOINT_KEY", "secret")
    remote.ask("Describe Alien")
    first, second = endpoint.requests
    assert (first["path"], first["model"]) == ("/v1/chat/completions", "mock")
    assert (first["key"], second["key"]) == (None, "Bearer secret")
    assert "Blade Runner release year: 1982." in first["messages"][0]["content"]
    assert answer.answer == "Ridley Scott directed Blade Runner."
    assert [fact.relation for fact in answer.citations] == ["directed_by"]


def test_endpoint_mistakes_are_named(remote, endpoint):
    endpoint.status = 401
    with pytest.raises(UserError, match=r"status 401.*FID_KG_ENDPOINT_KEY"):
        remote.ask("Describe Alien")
    with pytest.raises(UserError, match="needs --writer"):
        AnsweringConfig(endpoint=endpoint.url)
    with pytest.raises(UserError, match="Give a URL"):
        AnsweringConfig(endpoint="localhost:8080", writer="mock")
