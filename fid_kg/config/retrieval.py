"""How a question's evidence is found."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class RetrievalConfig:
    method: Literal["auto", "expand", "khop", "pcst"] = "auto"
    """How facts are found when there is no trained retriever."""
    retriever: Path | None = None
    """A run of `train-retriever`."""
    max_facts: int = 20
    """The most facts kept for a question."""
    n_passages: int | None = None
    """The most passages kept. Default: all that the question file gives, up to 100, or 5 from the index."""
