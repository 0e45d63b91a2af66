"""Retrieval quality and time: `python -m benchmarks.retrieval DATA_FOLDER`."""

import argparse
import json
import random
import tempfile
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.reword import reworded
from fid_kg.config.retrieval import RetrievalConfig, RetrieverTrainingConfig
from fid_kg.index.build import build_index
from fid_kg.index.index import Index
from fid_kg.records import Entity, Example, Gold, Question
from fid_kg.retrieval.examples import ExampleBuilder

Row = tuple[Question, tuple[str, ...]]
MAX_ANSWERS = 10
COLUMNS = ("holds", "recall", "top-1", "score>=.3", "facts", "median ms", "questions/s")


@dataclass
class Task:
    name: str
    graph: Path
    rows: list[Row]


def read_rows(path: Path, gold_entities: bool = False) -> list[Row]:
    rows = []
    for row in map(json.loads, path.read_bytes().splitlines()):
        entities = tuple(Entity(name, name) for name in row["gold_entities"]) if gold_entities else None
        rows.append((Question(row["question"], entities=entities), tuple(row["answers"])))
    return rows


def path_questions(path: Path, split: str) -> list[Row]:
    """PathQuestion-Large, split 8:1:1 by path, so that no path's rewordings lie on both sides."""
    rows = []
    for line in path.read_text(encoding="utf-8").splitlines():
        text, answers, walk = line.split("\t")
        if {8: "dev", 9: "test"}.get(zlib.crc32(walk.encode()) % 10, "train") == split:
            listed = answers[len(walk.split("#")[-1]) + 1 : -2].split("/")
            rows.append((Question(text.strip()), tuple(listed)))
    return rows


def umls_questions(path: Path, hops: int, split: str) -> list[Row]:
    """Generated from the relations' own names, so they test order and direction more than wording."""
    tails, heads = defaultdict(lambda: defaultdict(set)), defaultdict(lambda: defaultdict(set))
    for head, relation, tail in map(str.split, path.read_text().splitlines()):
        tails[head][relation].add(tail)
        heads[tail][relation].add(head)
    generator, rows = random.Random(f"{split}{hops}"), []
    while len(rows) < 300:
        start = generator.choice(sorted(heads))
        text, ends = start.replace("_", " "), {start}
        for hop in range(hops):
            relation = generator.choice(sorted({r for end in ends for r in heads[end]}) or ["isa"])
            ends = {head for end in ends for head in heads[end].get(relation, ())}
            verb = relation.replace("_", " ")
            verb = f"is {verb}" if verb.endswith((" of", " to")) else verb
            text = f"what {verb} {text}?" if hop == hops - 1 else f"something that {verb} {text}"
        if ends - {start}:
            rows.append((Question(text), tuple(ends - {start})))
    return rows


def tasks(data: Path, split: str) -> Iterator[Task]:
    for hops in (1, 2, 3):
        yield Task(
            f"metaqa-{hops}", data / "metaqa/kb.txt", read_rows(data / f"metaqa/{hops}hop-{split}.jsonl")
        )
    for hops in (1, 2, 3) if split == "test" else ():
        lines, rng = (data / f"metaqa/{hops}hop-test.jsonl").read_bytes().splitlines(), random.Random(0)
        rows = [(Question(reworded(row, rng)), tuple(row["answers"])) for row in map(json.loads, lines)]
        yield Task(f"reworded-{hops}", data / "metaqa/kb.txt", rows)
    for hops in (2, 3):
        rows = path_questions(data / f"graphqa/PQL-{hops}H.txt", split)
        yield Task(f"pql-{hops}", data / f"graphqa/PQL{hops}-KB.txt", rows)
    for hops in (1, 2, 3):
        yield Task(
            f"umls-{hops}", data / "umls/train.txt", umls_questions(data / "umls/train.txt", hops, split)
        )
    test = split == "test"
    for name, file in (
        ("webq", "webq-10-passages" if test else "webq-train"),
        ("triviaqa", "triviaqa-10-passages" if test else "triviaqa-train-1-passage"),
    ):
        yield Task(name, data / "wikidata-slice", read_rows(data / f"open-qa/{file}.jsonl"))


def _plain(name: str) -> str:
    return name.replace("_", " ").casefold()


def quality(example: Example, answers: Sequence[str]) -> tuple[float, ...]:
    wanted, nodes, edges = set(map(_plain, answers)), example.subgraph.nodes, example.subgraph.edges
    held = wanted & {_plain(nodes[end].label) for edge in edges for end in (edge.head, edge.tail)}
    best = max(nodes, key=lambda node: node.score, default=None)
    return (
        100 * bool(held),
        100 * min(len(held), MAX_ANSWERS) / min(len(wanted), MAX_ANSWERS),
        100 * (best is not None and best.score > 0 and _plain(best.label) in wanted),
        100 * any(edge.score >= 0.3 for edge in edges),
        len(edges),
    )


def measure(builder: ExampleBuilder, rows: Sequence[Row]) -> list[float]:
    """The median is for one question at a time, linked and embedded; the rate is for all, from the text."""
    builder.build([Question("what is this?"), rows[-1][0]])  # loads the models
    started = time.process_time()
    examples = builder.build([question for question, _ in rows])
    rate = len(rows) / (time.process_time() - started)
    seconds = []
    for (question, _), example in zip(rows[:100], examples, strict=False):
        started = time.process_time()
        builder.build([replace(question, entities=example.entities)])
        seconds.append(time.process_time() - started)
    scores = [quality(example, answers) for example, (_, answers) in zip(examples, rows, strict=True)]
    return [*np.mean(scores, axis=0), 1000 * float(np.median(seconds)), rate]


def training_rows(data: Path, task: Task) -> list[Row]:
    """One MetaQA model serves all three hops."""
    if task.name.startswith(("metaqa", "reworded")):
        return [row for hops in (1, 2, 3) for row in read_rows(data / f"metaqa/{hops}hop-train.jsonl")]
    if task.name.startswith("pql"):
        return path_questions(data / f"graphqa/PQL-{task.name[-1]}H.txt", "train")
    return read_rows(data / "open-qa/webq-train.jsonl") if task.name == "webq" else []


def train(index: Index, rows: Sequence[Row], out: Path, steps: int) -> None:
    from fid_kg.training.retriever import train_retriever

    started = time.process_time()
    pairs = [(question, Gold(answers)) for question, answers in rows]
    train_retriever(index, pairs, out, training=RetrieverTrainingConfig(max_steps=steps))
    print(f"trained in {time.process_time() - started:.0f} s of CPU time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test", choices=["dev", "test"])
    parser.add_argument("--limit", type=int, default=1000)
    parser.add_argument("--tasks", nargs="+", default=[""], help="prefixes, such as metaqa or pql-2")
    parser.add_argument("--methods", nargs="*", default=["learned", "auto", "expand", "khop", "pcst"])
    parser.add_argument("--max-steps", type=int, default=RetrieverTrainingConfig().max_steps)
    options = parser.parse_args()
    print(f"{'task':11}{'method':9}{'n':>5}", *(f"{name:>11}" for name in COLUMNS))
    with tempfile.TemporaryDirectory() as scratch:
        for task in tasks(options.data, options.split):
            if not task.name.startswith(tuple(options.tasks)):
                continue
            folder, run = (Path(scratch) / f"{task.graph.name}.{kind}" for kind in ("index", "retriever"))
            index = Index.open(folder) if folder.exists() else build_index([task.graph], folder)
            rows = random.Random(0).sample(task.rows, min(options.limit, len(task.rows)))
            for method in options.methods:
                if method == "learned":
                    known = training_rows(options.data, task)
                    if not known or (task.name, options.split) == ("webq", "dev"):  # its dev is its train
                        continue
                    if not run.exists():
                        train(index, known, run, options.max_steps)
                config = (
                    RetrievalConfig(retriever=run) if method == "learned" else RetrievalConfig(method=method)
                )
                figures = measure(ExampleBuilder(index, replace(config, n_passages=0)), rows)
                print(f"{task.name:11}{method:9}{len(rows):5}", *(f"{x:11.1f}" for x in figures), flush=True)


if __name__ == "__main__":
    main()
