import pytest

from fid_kg.index.build import build_index
from fid_kg.retrieval.linking import QuestionLinker

FACTS = """
Heat|directed_by|Michael Mann
Heat|starred_actors|Al Pacino
Amélie|directed_by|Jean-Pierre Jeunet
Spider-Man|directed_by|Sam Raimi
The Godfather|starred_actors|Al Pacino
Top Gun|directed_by|Tony Scott
Water|directed_by|Deepa Mehta
Airplane!|directed_by|Jim Abrahams
Alien (1979 film)|directed_by|Ridley Scott
Beaches|starred_actors|Barbara Hershey
Hoosiers|has_tags|barbara hershey
Lucky_Star|directed_by|Frank Borzage
Fast & Furious|directed_by|Justin Lin
七人の侍|directed_by|Akira Kurosawa
Henry V|directed_by|Kenneth Branagh
Amélie|made_in|France
aspirin|treats|headache
aspirin|interacts_with|warfarin
vitamin C|prevents|scurvy
TP53|associated_with|lung cancer
SKU-0042|ships_to|NA
1984|written_by|George Orwell
It|written_by|Stephen King
C|designed_by|Dennis Ritchie
C++|designed_by|Bjarne Stroustrup
Model 35|sold_by|Acme
"""


@pytest.fixture(scope="session")
def triples():
    return [tuple(line.split("|")) for line in FACTS.strip().splitlines()]


@pytest.fixture(scope="session")
def linker(triples, tmp_path_factory):
    return QuestionLinker(build_index(triples, tmp_path_factory.mktemp("linking") / "index"))
