"""A query over the sample whose full answer needs a fact that has been taken out."""

import csv
from importlib.resources import files
from pathlib import Path

from fid_kg.index.build import build_index
from fid_kg.query.answers import QueryEngine
from fid_kg.query.results import QueryResult
from fid_kg.training.ngdb import train_ngdb

HELD_OUT = ("Yann LeCun", "won", "Turing Award")
QUERY = """SELECT ?university WHERE {
  ?person <won> <Turing Award> ;
          <field> <deep learning> ;
          <worked at> ?university .
}"""


def turing_example(out: str | Path, predictions: int = 3) -> QueryResult:
    """Index the sample without HELD_OUT as `out/incomplete`, train `out/predictor` on it, and run QUERY."""
    lines = files("fid_kg.sample").joinpath("facts.csv").read_text(encoding="utf-8").splitlines()
    facts = [fact for fact in map(tuple, csv.reader(lines[1:])) if fact != HELD_OUT]
    index = build_index(facts, Path(out, "incomplete"))
    train_ngdb(index.path, Path(out, "predictor"), holdout=0)
    return QueryEngine.open(index, Path(out, "predictor")).run(QUERY, predictions=predictions)
