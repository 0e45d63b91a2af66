"""What each method merges in a round, and how."""

from typing import NamedTuple

from fid_kg.config.federation import Plan
from fid_kg.config.ngdb import FUZZY

CHECK = "check"  # a row of zeros that all hold: its sum shows whether the masks cancelled


class Merge(NamedTuple):
    tables: tuple[str, ...] = ()
    is_masked: bool = True
    is_mean: bool = True


def merge_of(plan: Plan) -> Merge:
    operators = () if plan.encoder == FUZZY else ("operators",)
    if plan.method == "secure":
        # Each party's steps are on other facts, so central training would take them all: the link predictor
        # adds the updates up. FedCQA takes their mean.
        return Merge(("entities", "relations", *operators), is_mean=plan.encoder != FUZZY)
    if plan.method == "fede":
        return Merge(("entities",), is_masked=False)
    if plan.method == "fedr":
        return Merge(("relations", *operators))
    return Merge()
