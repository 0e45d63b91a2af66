"""Which queries `ngdb sample` draws."""

from dataclasses import dataclass

from fid_kg.config.checks import require_at_least, require_at_most

MAX_HARD_ANSWERS = 100


@dataclass(frozen=True, kw_only=True)
class SamplingConfig:
    per_type: int = 1000
    """Queries of each type, for validation and again for the test."""
    max_hard: int = MAX_HARD_ANSWERS
    """The most answers that a query may gain, or lose, through held-out facts."""
    seed: int = 0
    """Fixes the queries. The held-out facts do not depend on it."""

    def __post_init__(self) -> None:
        require_at_least(self, 1, "per_type", "max_hard")
        require_at_least(self, 0, "seed")
        require_at_most(self, 100_000, "per_type")
        require_at_most(self, 1_000_000, "max_hard")
