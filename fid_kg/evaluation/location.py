"""Where an example's evidence holds its answer."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Literal, get_args

from fid_kg.records import Example, Passage, Subgraph

Location = Literal["passages", "subgraph", "both", "neither"]
LOCATIONS: tuple[Location, ...] = get_args(Location)

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"  # Japanese and Chinese: each character counts as a word
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+")
_ARTICLES = frozenset({"a", "an", "the"})


def _fold(text: str) -> str:
    return (text if text.isascii() else unicodedata.normalize("NFKC", text)).lower()


def _words(text: str) -> tuple[str, ...]:
    words = _WORD.findall(_fold(text))
    return tuple(words[1:] if len(words) > 1 and words[0] in _ARTICLES else words)


def passages_hold(passages: Sequence[Passage], answers: Iterable[str]) -> bool:
    """Whether a title or text has an answer's words in a row, whatever their case and punctuation."""
    wanted = {words for answer in answers if (words := _words(answer))}
    for passage in passages:
        text = _fold(f"{passage.title} {passage.text}")
        # Substring tests rule out most passages far more cheaply than splitting them into words.
        if likely := [words for words in wanted if words[0] in text and all(w in text for w in words)]:
            spaced = f" {' '.join(_WORD.findall(text))} "
            if any(f" {' '.join(words)} " in spaced for words in likely):
                return True
    return False


def subgraph_holds(subgraph: Subgraph, answers: Iterable[str]) -> bool:
    """Whether an answer is the whole label of a fact's head or tail."""
    wanted = {words for answer in answers if (words := _words(answer))}
    ends = {end for edge in subgraph.edges for end in (edge.head, edge.tail)}
    return any(_words(subgraph.nodes[end].label) in wanted for end in ends)


def answer_location(example: Example) -> Location:
    in_subgraph = subgraph_holds(example.subgraph, example.gold.answers)
    if passages_hold(example.passages, example.gold.answers):
        return "both" if in_subgraph else "passages"
    return "subgraph" if in_subgraph else "neither"
