"""Training targets from answers alone: the chains whose ends agree best with a question's answers.

Shortest paths would mislead: a film's writer is often its director too, and one hop may reach a genre that
the question seeks at three. So whole answer sets are compared, and all the chains that fit are kept.
"""

from collections.abc import Sequence

import numpy as np

from fid_kg.graph.view import GraphView, Ints
from fid_kg.retrieval.seeds import Seed
from fid_kg.retrieval.walk import Frontier, top

Targets = dict[tuple[int, ...], float]  # a chain's slots, and the log of its weight

_WIDTH, _BEAM = 192, 256
_MAX_TARGETS = 16
_SHARPNESS = 6.0  # a chain's weight is its F1 to this power
_PER_HOP = 0.5  # long chains fit by chance more often
_NEGLIGIBLE = 4.0
_NAMED = 2.0  # times the likeness of a chain's relations to the question


def chain_targets(
    graph: GraphView, seeds: Sequence[Seed], answers: Ints, hops: int, likeness: np.ndarray
) -> list[Targets]:
    """For each seed; empty where none of its chains is among the best. `likeness` is by relation."""
    fits = [_fitting_chains(graph, seed.entity, answers, hops, likeness) for seed in seeds]
    weights = [{c: _SHARPNESS * np.log(f1) - _PER_HOP * len(c) for c, f1 in fit.items()} for fit in fits]
    best = max((weight for each in weights for weight in each.values()), default=0.0)
    targets = []
    for each in weights:
        kept = {chain: weight - best for chain, weight in each.items() if weight > best - _NEGLIGIBLE}
        named = {c: weight + _NAMED * sum(likeness[s >> 1] - 0.5 for s in c) for c, weight in kept.items()}
        targets.append({c: kept[c] for c in sorted(named, key=named.__getitem__)[::-1][:_MAX_TARGETS]})
    return targets


def _fitting_chains(
    graph: GraphView, start: int, answers: Ints, hops: int, likeness: np.ndarray
) -> dict[tuple[int, ...], float]:
    """The F1 of each chain that reaches an answer."""
    around = graph.slots(answers[:_WIDTH])
    arriving = np.zeros(2 * len(graph.relation_ids), bool)
    arriving[around.slot ^ 1] = True
    beside = (
        np.unique(graph.follow(around, 16 * _WIDTH)[1]) if around.size.max(initial=0) <= 16 * _WIDTH else None
    )
    frontier = Frontier.at(graph, start)
    fits: dict[tuple[int, ...], float] = {}
    for hop in range(1, hops + 1):
        options = frontier.options
        useful = np.ones(len(options.slot), bool)
        if hop == hops:
            useful = arriving[options.slot]
            if beside is not None:  # only a chain that ends beside an answer can reach one
                useful &= np.isin(options.chain, frontier.chain[np.isin(frontier.entity, beside)])
        candidates = np.flatnonzero(useful)
        if not len(candidates):
            break
        frontier = frontier.advance(candidates[top(likeness[options.slot[candidates] >> 1], _BEAM)], _WIDTH)
        is_answer, count = np.isin(frontier.entity, answers), len(frontier.sizes)
        hits = np.bincount(frontier.chain[is_answer], minlength=count)
        # Questions seldom count their own entity as an answer, so a chain is not blamed for reaching it.
        wrong = np.bincount(frontier.chain[~is_answer & (frontier.entity != start)], minlength=count)
        f1 = np.minimum(2 * hits / (hits + wrong + min(len(answers), _WIDTH)), 1)
        fits |= {frontier.slots_of(c): float(f1[c]) for c in top(f1, 16 * _MAX_TARGETS).tolist() if hits[c]}
    return fits
