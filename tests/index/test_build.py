import gzip
import pickle
import signal
import subprocess
import sys

import pytest

from fid_kg.cli.app import main
from fid_kg.config.index import IndexConfig
from fid_kg.errors import UserError
from fid_kg.index.build import build_index
from fid_kg.index.index import Index
from tests.graph.reading import facts, write

FACTS = [("Heat", "directed_by", "Michael Mann"), ("Heat", "year", "1995")]


@pytest.fixture
def index(tmp_path):
    return build_index(FACTS, tmp_path / "films.index", passages=["Heat is a film."])


def content(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def run_index(prelude, *arguments):
    program = f"{prelude}\nimport sys\nfrom fid_kg.cli.app import main\nmain(sys.argv[1:])\n"
    program += "assert not {'torch', 'spacy'} & set(sys.modules)"
    return subprocess.run(
        [sys.executable, "-c", program, "index", *map(str, arguments)], capture_output=True, text=True
    )


def test_the_command_reports_what_it_built_and_imports_no_model(tmp_path):
    graph = write(tmp_path, "kb.txt", "a|r|b\na|r|b\n")
    passages = write(tmp_path, "passages.jsonl", '{"text": "a"}\n{"text": ""}\n')
    done = run_index("", graph, graph, "--passages", passages, "--out", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert "entities 2, relations 1, facts 1, aliases 0, passages 1" in done.stdout
    assert "Duplicate facts merged: 1" in done.stdout
    assert "passages without text: 1" in done.stdout


def test_an_index_can_be_moved_and_sent_to_a_worker(index, tmp_path):
    moved = pickle.loads(pickle.dumps(Index.open(index.path.rename(tmp_path / "moved"))))
    assert facts(moved.graph) == FACTS
    assert len(moved.aliases) == 3
    assert moved.passages.search(["heat"], 3)[0][0].text == "Heat is a film."


def test_descriptions_are_read_from_disk(tmp_path):
    nodes = write(tmp_path, "nodes.csv", f"id,description\na,{'é' * 300}\nb,\nc,last")
    graph = build_index(nodes, tmp_path / "out").graph
    assert [graph.description(entity) for entity in range(3)] == ["é" * 200, "", "last"]


def test_the_fingerprint_follows_the_content(tmp_path):
    def of(graph, **options):
        return build_index(graph, tmp_path / "out", **options).fingerprint

    assert of(FACTS) == of(write(tmp_path, "kb.csv", "\n".join(map(",".join, FACTS[::-1]))))
    assert of(FACTS, passages=["a b"]) == of(FACTS, passages=["a b"])
    others = [
        of(FACTS[:1]),
        of(FACTS, passages=["a b"]),
        of(FACTS, passages=["a c"]),
        of(FACTS, config=IndexConfig(common_nouns=True)),
    ]
    assert len({of(FACTS), *others}) == 5


def test_a_folder_is_indexed_again_without_its_index_and_passages(tmp_path):
    write(tmp_path, "kb.txt", "a|r|b\n")
    passages = write(tmp_path, "notes.txt", "Some words about a.\n")
    for _ in range(2):
        assert facts(build_index(tmp_path, tmp_path / "out", passages=passages).graph) == [("a", "r", "b")]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("kb.txt", b"a|r|b\nc|d\n"),
        ("kb.txt.gz", gzip.compress(b"a|r|b\n" * 99, mtime=0)[:-12]),
        ("kb.csv", b"head,relation,tail\n"),
    ],
)
def test_a_bad_file_leaves_the_index_alone(index, tmp_path, name, data):
    path = write(tmp_path, name, data)
    before = content(tmp_path)
    with pytest.raises(SystemExit, match=name):
        main(["index", str(path), "--out", str(index.path)])
    assert content(tmp_path) == before


FILL_DISK = """
import resource, fid_kg.index.{0} as module
step = module.{1}
def fill_disk(*arguments):
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    return step(*arguments)
module.{1} = fill_disk
"""


@pytest.mark.parametrize("step", ["build.GraphBuilder", "build.write_passages", "passages.build_bm25"])
def test_a_full_disk_leaves_the_index_alone(index, tmp_path, step):
    graph, passages = write(tmp_path, "kb.txt", "a|r|b"), write(tmp_path, "passages.txt", "Some words.")
    before = content(tmp_path)
    done = run_index(FILL_DISK.format(*step.split(".")), graph, "--passages", passages, "--out", index.path)
    assert done.returncode == 1
    assert f"error: Could not write {index.path}" in done.stderr
    assert "Traceback" not in done.stderr
    assert content(tmp_path) == before


def test_a_kill_leaves_the_index_alone_and_the_next_run_cleans_up(index, tmp_path):
    graph, before = write(tmp_path, "kb.txt", "a|r|b\n"), content(index.path)
    prelude = (
        "import os, fid_kg.index.build as b\nb.write_manifest = lambda *_, **__: os.kill(os.getpid(), 9)"
    )
    assert run_index(prelude, graph, "--out", index.path).returncode == -signal.SIGKILL
    assert content(index.path) == before
    assert build_index(graph, index.path).graph.num_facts == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["films.index", "kb.txt"]


@pytest.mark.parametrize("part", ["graph/neighbours.npy", "passages/passages.arrow"])
def test_a_partial_copy_is_reported(index, part):
    path = index.path / part
    data = path.read_bytes()
    path.unlink()
    path.write_bytes(data[:-6])
    with pytest.raises(UserError, match="damaged"):
        Index.open(index.path)


def test_a_mistyped_path_gets_a_suggestion(tmp_path):
    write(tmp_path, "films.csv", "a,r,b")
    with pytest.raises(UserError, match=r"Did you mean 'films\.csv'"):
        build_index(tmp_path / "film.csv", tmp_path / "out")
