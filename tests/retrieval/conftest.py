import pytest

from fid_kg.config.retrieval import RetrievalConfig
from fid_kg.index.build import build_index
from fid_kg.models.embedder import TextEmbedder
from fid_kg.retrieval import examples
from tests.retrieval.library import PASSAGES, library


@pytest.fixture(scope="session")
def embedder():
    return TextEmbedder()


@pytest.fixture(scope="session")
def library_index(tmp_path_factory):
    return build_index(library(), tmp_path_factory.mktemp("retrieval") / "index", passages=PASSAGES)


@pytest.fixture
def builder(embedder, library_index, monkeypatch):
    """Makes builders that share one loaded model."""
    monkeypatch.setattr(examples, "TextEmbedder", lambda name: embedder)
    return lambda index=library_index, **options: examples.ExampleBuilder(index, RetrievalConfig(**options))
