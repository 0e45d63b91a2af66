import pyarrow as pa
import pytest

from tests.policy.indexes import holds, protect, public_files, report_of

NODES = """id,name,aliases,description
ada,Ada Byron (writer),Countess of Lovelace|Ada of 1815,born on 10 Dec 1815
bob,Bob Ward,,treats Ada Byron
cyd,Cyd Ward,,born in 1815
mill,Mill,,
gout,Gout,podagra,
"""
EDGES = """head,relation,tail
ada,at,mill
bob,at,mill
cyd,at,mill
ada,born,1815-12-10
ada,salary,1251300
ada,height,1.778
ada,children,3
ada,has,gout
ada,doctor,bob
"""
FILES = {"nodes.csv": NODES, "edges.csv": EDGES}
ENTRIES = [{"head": "ada", "relation": name} for name in "born salary height children has doctor".split()]
REVEALING = [
    "ADA BYRON has gout.", "The Countess of Lovelace's podagra worsened.", "Byron’s gout.",
    "Ada sees Bob Ward.",
    "Ada Byron, born December 10, 1815.", "Ada Byron naquit le 10 décembre 1815.", "Ada Byron: 10/12/15",
    "Ada Byron's birthday is the 10th of December.", "Ada Byron (1815–1852)", "Ada Byron earns $1,251,300.",
    "Ada Byron verdient 1.251.300,00 €.", "Ada Byron earns 1 251 300.", "Ada Byron earns 1.25 million.",
    "Ada Byron earns about 1,250,000.", "Ada Byron earns $1.3M.", "Ada Byron is 1.78m tall.",
    "Ada Byron has three children.", {"title": "Ada Byron", "text": "She has gout."},
    {"id": "ada", "text": "She has gout."},
]  # fmt: skip
HARMLESS = [
    "Ada Byron works at the Mill.", "Gout is painful.", "Cyd Ward was born in 1815 and has gout.",
    "Ada Byron wrote 18150 words in 1820.", "Ada Byron met a Mr Ward.", "Canada has much gout.",
]  # fmt: skip


def stored(index):
    return pa.ipc.open_file(index.path / "passages" / "passages.arrow").read_all()["text"].to_pylist()


def test_texts_that_give_a_fact_away_are_withheld_without_a_gap(tmp_path):
    index = protect(tmp_path, FILES, *ENTRIES, passages=[*HARMLESS[:2], *REVEALING, *HARMLESS[2:]])
    assert stored(index) == HARMLESS
    assert public_files(index) == public_files(
        protect(tmp_path, FILES, *ENTRIES, passages=HARMLESS, name="two")
    )
    graph, report = index.graph, report_of(index)
    assert [graph.description(graph.find(name)) for name in ("ada", "bob", "cyd")] == ["", "", "born in 1815"]
    assert holds(index, "Countess") and not holds(index, "Ada of 1815")
    assert len(report["withheld_passages"]) == len(REVEALING) and report["withheld_aliases"] == [
        "Ada of 1815"
    ]


@pytest.mark.parametrize(
    ("withhold", "kept"), [("entities", ["Gout is painful."]), ("nothing", [*HARMLESS[:2], REVEALING[0]])]
)
def test_the_other_settings(tmp_path, withhold, kept):
    assert (
        stored(protect(tmp_path, FILES, *ENTRIES, passages=[*HARMLESS[:2], REVEALING[0]], withhold=withhold))
        == kept
    )


def test_every_passage_may_be_withheld(tmp_path):
    index = protect(tmp_path, FILES, *ENTRIES, passages=REVEALING[:2])
    assert not any(index.passages.search(["gout"], k=3))


def test_many_passages_are_stored_alike_wherever_the_withheld_ones_stood(tmp_path, monkeypatch):
    monkeypatch.setattr("fid_kg.index.applied_policy._TEXTS_AT_ONCE", 4)
    index = protect(tmp_path, FILES, *ENTRIES, passages=[REVEALING[0], *HARMLESS, REVEALING[1], *HARMLESS])
    assert index.manifest["passages"]["batch_sizes"] == [4, 4, 4] and stored(index) == HARMLESS * 2
