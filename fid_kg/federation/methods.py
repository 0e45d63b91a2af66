"""What each method merges in a round, and how."""

from typing import NamedTuple

from fid_kg.config.federation import Plan
from fid_kg.config.ngdb import FUZZY

CHECK = "check"  # a row of zeros that all hold: its sum shows whether the masks cancelled


class Merge(NamedTuple):
    tables: tuple[str, ...] = ()
    is_masked: bool = True
    damping: float = 1.0  # a row's summed updates are divided by its number of holders to this power


def merge_of(plan: Plan) -> Merge:
    operators = () if plan.encoder == FUZZY else ("operators",)
    if plan.method == "secure":
        # FedCQA takes the mean. For the link predictor the mean lags central training, which would take every
        # party's steps, and the plain sum overshoots once there are many parties.
        return Merge(("entities", "relations", *operators), damping=0.5 if plan.encoder == FUZZY else 1.0)
    if plan.method == "fede":
        return Merge(("entities",), is_masked=False)
    if plan.method == "fedr":
        return Merge(("relations", *operators))
    return Merge()
