"""How evaluations are compared."""

from dataclasses import dataclass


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
