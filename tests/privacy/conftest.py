import numpy as np
import pytest

from fid_kg.config.audit import AuditConfig
from fid_kg.index.build import build_index
from fid_kg.privacy.auditor import Auditor

PEOPLE = 160
PROTECTED = [f"person{number}" for number in range(0, PEOPLE, 4)]
ONLY_SECRET = "987654"  # person0's salary, which nobody else has
POLICY = {"protect": [{"head": person, "relation": "salary"} for person in PROTECTED]}


def company(shuffle=False):
    """Grade tells salary. With `shuffle`, the protected people swap salaries."""
    rng = np.random.default_rng(0)
    grades = {f"person{number}": int(rng.integers(20)) for number in range(PEOPLE)}
    salaries = {person: str(50_000 + 1000 * grade) for person, grade in grades.items()}
    salaries["person0"] = ONLY_SECRET
    if shuffle:
        salaries |= dict(
            zip(PROTECTED, rng.permutation([salaries[each] for each in PROTECTED]).tolist(), strict=True)
        )
    facts = [(f"team{grade}", "part of", f"unit{grade // 4}") for grade in range(20)]
    for number, (person, grade) in enumerate(grades.items()):
        facts += [
            (person, "salary", salaries[person]),
            (person, "grade", str(grade)),
            (person, "team", f"team{grade}"),
            (person, "city", f"city{number % 7}"),
        ]
    return facts


@pytest.fixture(scope="session")
def index(tmp_path_factory):
    return build_index(company(), tmp_path_factory.mktemp("privacy") / "index", policy=POLICY)


@pytest.fixture(scope="session")
def auditor(index):
    return Auditor(index, 0.2, AuditConfig(per_type=8))
