import csv
import gzip

import pytest

from fid_kg.errors import UserError
from fid_kg.graph.formats.conceptnet import looks_like_conceptnet
from fid_kg.graph.view import GraphView
from tests.graph.reading import aliases, build, facts, read, write

EDGES = [
    ("IsA", "/c/en/dog/n/wn/animal", "/c/en/pet_animal"),
    ("IsA", "/c/en/dog", "/c/en/pet_animal/n"),
    ("Synonym", "/c/en/dog/n", "/c/en/dog/v"),
    ("Synonym", "/c/fr/chien", "/c/en/dog"),
    ("IsA", "/c/enm/dogge", "/c/enm/beste"),
    ("ExternalURL", "/c/en/dog", "http://example.org/dog"),
]
ASSERTIONS = "".join(f'/a/[/r/{r}/,{h}/,{t}/]\t/r/{r}\t{h}\t{t}\t{{"weight": 1.0}}\n' for r, h, t in EDGES)


def test_conceptnet_saved_by_a_spreadsheet(tmp_path):
    with (tmp_path / "saved.csv").open("w", newline="") as file:
        csv.writer(file).writerows(line.split("\t") for line in ASSERTIONS.splitlines())
    assert facts(read(tmp_path)) == [("dog", "IsA", "pet animal")]


def test_conceptnet(tmp_path):
    path = write(tmp_path, "assertions.csv.gz", gzip.compress(ASSERTIONS.encode()))
    built, skipped = build(path)
    graph = GraphView(built.store)
    assert facts(graph) == [("dog", "IsA", "pet animal")]
    assert graph.find("/c/en/dog") is not None
    assert 1 + built.duplicates + sum(skipped.values()) == len(EDGES)
    assert ("chien", "Synonym", "dog") in facts(read(path, language="en,fr"))
    assert read(path, language="all").num_facts == 3
    with pytest.raises(UserError, match="no edge is in the language 'english'"):
        read(path, language="english")
    with pytest.raises(UserError, match=r"cut\.csv, line 6"):
        read(write(tmp_path, "cut.csv", ASSERTIONS[:-5]))


@pytest.mark.parametrize(
    ("fact", "expected"),
    [
        (("dog", "AtLocation", "kennel"), True),
        (("Sales", "PartOf", "Acme"), False),
        (("heat", "directed_by", "mann"), False),
    ],
)
def test_common_nouns_are_recognised(fact, expected):
    assert looks_like_conceptnet(read([fact])) == expected


@pytest.mark.parametrize(
    ("names", "lead", "label"),
    [
        (
            "donnie trump|donald john trump|donald trump",
            "Donald John Trump (born June 14, 1946) is a",
            "Donald Trump",
        ),
        (
            "mlk|martin jr.|martin luther king jr.",
            "Martin Luther King Jr. (1929 – 1968) was a",
            "Martin Luther King Jr.",
        ),
        (
            "da vinci|leonardo vinci|leonardo da vinci",
            "Leonardo da Vinci (1452 – 1519) was a",
            "Leonardo da Vinci",
        ),
        ("a. hawk|tony hawk", 'Anthony Frank "Tony" Hawk (born 1968) is a', "Tony Hawk"),
        (
            "oxon|university oxford|university of oxford",
            "The University of Oxford is a",
            "University of Oxford",
        ),
        ("The Beatles|beatles", "The Beatles were a band", "The Beatles"),
        ("fab four|beatles|The Beatles", "The Beatles were a band", "The Beatles"),
        ("un/locode:frpar|paris", "Paris (French pronunciation: [paʁi]) is the", "Paris"),
        ("slick willie|clinton 42", "William Clinton (born 1946) is a", "William Clinton"),
        ("1900 Summer Olympics|Second Olympiad", "Second Olympiad (Paris)", "1900 Summer Olympics"),
        ("Boston|Beantown|Massachusetts", "city in Massachusetts", "Boston"),
        ("association football|Soccer|sport", "sport that is played with a ball", "association football"),
        ("Greu\\u00DFen|x", "", "Greußen"),
        ('\\"\\uD83D\\uDE00\\" C:\\new', "", '"😀" C:\\new'),
        ("", "It is an entity", "Q1"),
    ],
)
def test_wikidata5m_labels(tmp_path, names, lead, label):
    write(tmp_path, "wikidata5m_entity.txt", "Q1\t" + names.replace("|", "\t") + "\nQ2\thuman\n")
    write(tmp_path, "wikidata5m_text.txt.gz", gzip.compress(f"Q9\tOther is another\nQ1\t{lead}\n".encode()))
    write(tmp_path, "wikidata5m_relation.txt", "P31\tinstance of\tis a\n")
    graph = read(write(tmp_path, "wikidata5m_transductive_train.txt", "Q1\tP31\tQ2\n"))
    assert facts(graph) == [(label, "instance of", "human")]
    assert graph.description(graph.find("Q1")) == lead


def test_wikidata5m_keeps_every_alias(tmp_path):
    write(tmp_path, "entity.txt", 'Q1\t"open\tNA\t\tthird\r\nQ2\n')
    write(tmp_path, "triples.txt", "Q1\tP1\tQ2\n")
    built, _ = build(tmp_path)
    assert facts(GraphView(built.store)) == [('"open', "P1", "Q2")]
    assert aliases(built) == {("Q1", "NA"), ("Q1", "third")}
