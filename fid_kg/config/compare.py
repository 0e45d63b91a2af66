"""How evaluations are compared."""

from dataclasses import dataclass

from fid_kg.config.checks import require_at_least, require_at_most

_MAX_RESAMPLES = 10**7


@dataclass(frozen=True, kw_only=True)
class CompareConfig:
    metric: str = "exact_match"
    """The score to compare: any name under `scores` in predictions.jsonl, such as f1."""
    resamples: int = 10_000
    """Bootstrap resamples."""
    seed: int = 0
    """The bootstrap's seed."""
    max_disagreements: int = 200
    """The most disagreements that the report lists."""

    def __post_init__(self) -> None:
        require_at_least(self, 100, "resamples")
        require_at_least(self, 0, "seed", "max_disagreements")
        require_at_most(self, _MAX_RESAMPLES, "resamples")
