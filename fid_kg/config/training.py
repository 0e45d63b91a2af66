"""How any model is trained."""

from dataclasses import dataclass

from fid_kg.config.checks import require_at_least


@dataclass(frozen=True, kw_only=True)
class TrainingConfig:
    max_steps: int = 2000
    """Optimiser steps."""
    batch_size: int = 4
    """Examples in a step, over all processes."""
    learning_rate: float | None = None
    """The peak rate. Default: 2e-4 for a model's own weights and 1e-3 for weights that we add."""
    warmup: float = 0.05
    """The share of steps over which the rate rises; it then falls linearly to zero."""
    weight_decay: float = 0.01
    """AdamW's decay, on matrices only."""
    max_grad_norm: float = 1.0
    """Gradients are clipped to this norm; 0 turns clipping off."""
    accumulation: int = 1
    """The fewest parts into which a process splits its share of a step. Any split gives the same weights."""
    micro_batch_tokens: int | None = None
    """A step is split further to keep each part under this size. Default: 8,192 on a CPU, 32,768 on a GPU."""
    gradient_checkpointing: bool | None = None
    """Recompute activations to save memory. Default: only for parts over the size above."""
    eval_every: int = 200
    """Steps between checkpoints, each of which is scored on the dev set."""
    patience: int | None = None
    """Stop after this many dev scores without a new best."""
    seed: int = 0
    """Fixes initial weights, example order and dropout."""
    wandb: str | None = None
    """Log to this Weights & Biases project."""
    overwrite: bool = False
    """Start afresh over an existing run. Without it, a run with the same settings is resumed."""

    def __post_init__(self) -> None:
        require_at_least(self, 1, "max_steps", "batch_size", "accumulation", "micro_batch_tokens")
        require_at_least(self, 1, "eval_every", "patience")
        require_at_least(self, 0, "learning_rate", "warmup", "weight_decay", "max_grad_norm", "seed")
