"""What predicted facts add to exact match: `python -m benchmarks.predicted_facts DATA_FOLDER [--model RUN]`.

A seeded 30% of MetaQA's facts are removed, and a link predictor is trained on the rest. The same reader then
answers the same questions without and with `--predictor`.
"""

import argparse
import json
import random
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fid_kg.config.reader import InferenceConfig
from fid_kg.config.retrieval import RetrievalConfig
from fid_kg.evaluation.bootstrap import paired_difference
from fid_kg.evaluation.matching import normalise_fid
from fid_kg.index.build import build_index
from fid_kg.index.index import Index
from fid_kg.models.inference import predict
from fid_kg.models.loading import load_for_inference
from fid_kg.records import Example, Question
from fid_kg.retrieval.examples import ExampleBuilder
from fid_kg.training.ngdb import train_ngdb

REMOVED = 0.3
_RESAMPLES = 10_000


def prepare(data: Path, work: Path) -> tuple[Index, Path]:
    """The thinned index and its predictor. Those that `work` already holds are used again."""
    index, run = work / "thinned.index", work / "predictor"
    if not index.exists():
        lines = (data / "metaqa/kb.txt").read_text(encoding="utf-8").splitlines()
        facts = sorted({tuple(line.split("|")) for line in lines})
        kept = random.Random(0).sample(facts, round((1 - REMOVED) * len(facts)))
        build_index(kept, index, passages=data / "metaqa/passages.jsonl")
    if not run.exists():
        train_ngdb(index, run)
    return Index.open(index), run


def is_right(answer: str, expected: Sequence[str]) -> bool:
    return normalise_fid(answer) in map(normalise_fid, expected)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="google/flan-t5-small")
    parser.add_argument("--retriever", type=Path)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--hops", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--limit", type=int, default=1000, help="questions for each number of hops")
    parser.add_argument("--n-passages", type=int, default=0)
    parser.add_argument("--work", type=Path, help="keep the index and the predictor here")
    options = parser.parse_args()
    inference = InferenceConfig(model=options.model)
    reader = load_for_inference(inference)
    print("| Hops | Questions | With a predicted fact | EM without | EM with | Change (95% interval) |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        index, run = prepare(options.data, options.work or Path(scratch))
        config = RetrievalConfig(retriever=options.retriever, n_passages=options.n_passages)
        builders = [ExampleBuilder(index, replace(config, predictor=each)) for each in (None, run)]
        for hops in options.hops:
            lines = (options.data / f"metaqa/{hops}hop-{options.split}.jsonl").read_bytes().splitlines()
            rows = [json.loads(line) for line in random.Random(0).sample(lines, len(lines))[: options.limit]]
            without, with_ = (b.build([Question(row["question"]) for row in rows]) for b in builders)
            distinct = {_key(example): example for example in without + with_}  # most do not change
            texts = dict(zip(distinct, predict(reader, distinct.values(), inference), strict=True))
            before, after = (
                np.array(
                    [is_right(texts[_key(e)].text, r["answers"]) for e, r in zip(side, rows, strict=True)]
                )
                for side in (without, with_)
            )
            change = paired_difference(1.0 * after, 1.0 * before, _RESAMPLES, 0)
            guessed = np.mean([any(fact.predicted for fact in e.subgraph.facts()) for e in with_])
            print(
                f"| {hops} | {len(rows):,} | {guessed:.1%} | {100 * before.mean():.1f} "
                f"| {100 * after.mean():.1f} "
                f"| {change.value:+.1f} ({change.low:+.1f} to {change.high:+.1f}) |",
                flush=True,
            )


def _key(example: Example) -> tuple[object, ...]:
    return example.question, example.subgraph


if __name__ == "__main__":
    main()
