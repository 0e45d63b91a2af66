"""When two answers are the same, by each benchmark's rules."""

import re
import string
from collections import Counter

_ARTICLES = re.compile(r"\b(a|an|the)\b")
_DELETE_PUNCTUATION = str.maketrans("", "", string.punctuation)
_SPACE_FOR_PUNCTUATION = str.maketrans(dict.fromkeys(string.punctuation + "‘’´", " "))


def _without_articles(text: str) -> str:
    return " ".join(_ARTICLES.sub(" ", text).split())


def normalise_fid(text: str) -> str:
    """FiD's and SQuAD's rule, under which "U.S.A." is "USA"."""
    return _without_articles(text.lower().translate(_DELETE_PUNCTUATION))


def normalise_triviaqa(text: str) -> str:
    """TriviaQA's official rule, under which "Spider-Man" is "Spider Man"."""
    return _without_articles(text.lower().translate(_SPACE_FOR_PUNCTUATION))


def overlap_f1(predicted: list[str], expected: list[str]) -> float:
    shared = (Counter(predicted) & Counter(expected)).total()
    return 2 * shared / (len(predicted) + len(expected)) if shared else 0.0
