"""How a question's entities are found."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from fid_kg.errors import UserError

FITTED_LINKER = "linker.json"  # in an index folder


@dataclass(frozen=True, kw_only=True)
class LinkingConfig:
    linker: Path | None = None
    """Weights from `link --fit`. Default: those fitted into the index, if any, or else the built-in ones."""
    link_mode: Literal["auto", "names", "concepts"] = "auto"
    """Link names alone, or every content word, as ConceptNet needs. Auto goes by the labels."""
    min_link_score: float = 0.4
    """The probability from which a mention is linked. Lower it for recall, raise it for precision."""
    spacy_pipeline: str = "blank:en"
    """The spaCy pipeline that splits questions: blank:LANGUAGE, or a trained one such as en_core_web_sm."""

    def __post_init__(self) -> None:
        if not 0 < self.min_link_score <= 1:
            raise UserError(f"--min-link-score is {self.min_link_score}. Give a number above 0 and up to 1.")
