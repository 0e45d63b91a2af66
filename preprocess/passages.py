"""Cuts a question's own documents into passages, and puts the relevant ones first."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import fmean

from fid_kg.records import Passage

WORDS_PER_PASSAGE = 100  # as in DPR's Wikipedia, which FiD's 250 tokens were chosen for
_K1, _B = 0.9, 0.4
_TERM = re.compile(r"\w+")


def split_document(name: str, title: str, text: str) -> Iterator[Passage]:
    words = text.split()
    for number, start in enumerate(range(0, len(words), WORDS_PER_PASSAGE)):
        yield Passage(f"{name}#{number}", title, " ".join(words[start : start + WORDS_PER_PASSAGE]))


def rank_passages(question: str, passages: Sequence[Passage]) -> tuple[Passage, ...]:
    """Sort by BM25, with the statistics of these passages alone. Ties keep their order."""
    if not passages:
        return ()
    query = set(_TERM.findall(question.lower()))
    documents = [_TERM.findall(f"{passage.title} {passage.text}".lower()) for passage in passages]
    matches = [Counter(filter(query.__contains__, terms)) for terms in documents]
    holders = Counter(term for counts in matches for term in counts)
    rarity = {term: math.log(1 + (len(passages) - n + 0.5) / (n + 0.5)) for term, n in holders.items()}
    mean_length = fmean(map(len, documents)) or 1
    scores = []
    for terms, counts in zip(documents, matches, strict=True):
        saturation = _K1 * (1 - _B + _B * len(terms) / mean_length)
        scores.append(math.fsum(rarity[term] * n / (n + saturation) for term, n in counts.items()))
    order = sorted(range(len(passages)), key=lambda position: -scores[position])
    return tuple(replace(passages[position], score=scores[position]) for position in order)
