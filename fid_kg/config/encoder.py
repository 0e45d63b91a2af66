"""How a query encoder is built and trained."""

from dataclasses import dataclass
from typing import Literal, get_args

from fid_kg.config.checks import require_at_least, require_at_most
from fid_kg.errors import UserError, did_you_mean

Name = Literal["gqe", "q2b", "q2p", "tree-lstm"]


@dataclass(frozen=True, kw_only=True)
class EncoderConfig:
    name: Name = "gqe"
    """Which encoder."""
    dimension: int | None = None
    """Numbers for each entity. Default: 128, or 64 for q2b."""
    negatives: int | None = None
    """Rank each query's answers against this many sampled entities. Default: against all of them."""
    label_smoothing: float = 0.1
    """Without --negatives, the share of each query's target that is spread over all entities."""
    types: tuple[str, ...] | None = None
    """The query types to train on; one named twice is drawn twice as often. Default: all that teach it."""

    def __post_init__(self) -> None:
        if self.name not in (names := get_args(Name)):
            hint = did_you_mean(self.name, names)
            raise UserError(f"{self.name!r} is no query encoder.{hint} They are {', '.join(names)}.")
        require_at_least(self, 1, "dimension", "negatives")
        require_at_most(self, 4096, "dimension")
        require_at_most(self, 65_536, "negatives")
        if not 0 <= self.label_smoothing < 1:
            raise UserError(
                f"--label-smoothing is {self.label_smoothing}. It must be at least 0 and below 1."
            )
