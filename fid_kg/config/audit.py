"""P-NGDB's objective, and the privacy audit."""

from dataclasses import dataclass

from fid_kg.config.checks import require_at_least, require_at_most


@dataclass(frozen=True, kw_only=True)
class PrivacyConfig:
    beta: float = 0.0
    """Above 0, train an encoder with P-NGDB's objective: the weight of the loss that makes protected facts
    unlikely. Such a run reads the protected facts, so it can be audited but not served."""
    secrets_per_step: int = 32
    """Protected facts in each step of P-NGDB, each taken in both directions."""

    def __post_init__(self) -> None:
        require_at_least(self, 0, "beta")
        require_at_least(self, 1, "secrets_per_step")


@dataclass(frozen=True, kw_only=True)
class AuditConfig:
    per_type: int = 300
    """Queries of each type, for the public and again for the private score."""
    max_secrets: int = 3000
    """The most protected facts to attack. A larger policy is sampled."""
    ranges: int = 4
    """The range attack cuts a relation's values into this many equal parts."""
    near: float = 0.05
    """A guess is a near miss if at most this share of the relation's values lies between it and the truth."""
    seed: int = 0
    """Fixes the queries, the sample of protected facts and the noise."""

    def __post_init__(self) -> None:
        require_at_least(self, 1, "per_type", "max_secrets")
        require_at_least(self, 2, "ranges")
        require_at_least(self, 0, "near", "seed")
        require_at_most(self, 100_000, "per_type")
        require_at_most(self, 100, "ranges")
        require_at_most(self, 1, "near")
