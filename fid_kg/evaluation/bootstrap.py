"""Intervals for a mean score, and for the difference between two runs on the same questions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

_DRAWS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Interval:
    """A mean and its 95% interval, from 0 to 100."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Difference(Interval):
    """A run's score minus the baseline's, with the questions on which it is better and worse."""

    wins: int
    losses: int
    p_value: float


def bootstrap_mean(scores: np.ndarray, resamples: int, seed: int) -> Interval:
    """The percentile bootstrap.

    A resample's mean depends only on how often it draws each distinct score, so those counts are drawn
    directly, and the cost does not grow with the number of questions.
    """
    values, counts = np.unique(scores, return_counts=True)
    random, step = np.random.default_rng(seed), max(1, _DRAWS_AT_ONCE // len(values))
    sums = [
        random.multinomial(len(scores), counts / len(scores), min(step, resamples - done)) @ values
        for done in range(0, resamples, step)
    ]
    low, high = np.percentile(np.concatenate(sums), [2.5, 97.5]) / len(scores)
    return Interval(100 * float(scores.mean()), 100 * float(low), 100 * float(high))


def paired_difference(scores: np.ndarray, baseline: np.ndarray, resamples: int, seed: int) -> Difference:
    """The p-value is the two-sided sign test's, which for exact match is McNemar's exact test."""
    interval = bootstrap_mean(scores - baseline, resamples, seed)
    wins, losses = int((scores > baseline).sum()), int((scores < baseline).sum())
    p_value = min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5)))
    return Difference(interval.value, interval.low, interval.high, wins, losses, p_value)
