"""How often `ask` says "no answer": `python -m benchmarks.abstention DATA_FOLDER [--split dev]`.

Real things that an index lacks are made by hiding them: their facts and passages are left out of the index,
and MetaQA's questions about them are asked unchanged.
"""

import argparse
import json
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wordfreq import zipf_frequency

from fid_kg.evaluation.matching import normalise_fid
from fid_kg.index.build import build_index
from fid_kg.pipeline import Pipeline
from fid_kg.records import Question
from fid_kg.retrieval.examples import ExampleBuilder

Row = dict[str, Any]
_SYLLABLES = ("bra", "dor", "el", "fen", "gal", "is", "kor", "lun", "mar", "ost", "quil", "ran", "tev", "vin")
_NOUNS = ("Garden", "Night", "Return", "River", "Secret", "Summer", "War", "Shadow")
_RELATIONS = {
    "movie_to_director": "directed_by",
    "movie_to_genre": "has_genre",
    "movie_to_writer": "written_by",
}


class Group(NamedTuple):
    index: Path
    name: str
    answerable: bool
    rows: list[Row]


def read_rows(path: Path, split: str | None = None) -> list[Row]:
    """Shuffled. A file with no split of its own gives its even rows to dev and its odd rows to test."""
    rows = list(map(json.loads, path.read_bytes().splitlines()))
    rows = rows[split == "test" :: 2] if split else rows
    return random.Random(0).sample(rows, len(rows))


def subject(row: Row) -> str:
    return row["gold_entities"][0]


def title(passage: Row) -> str:
    return passage["title"].split(" (")[0]


def lowered(rows: list[Row]) -> list[Row]:
    return [row | {"question": row["question"].lower()} for row in rows]


def invented(rows: list[Row]) -> list[Row]:
    rng = random.Random(rows[0]["question"])

    def name(row: Row) -> str:
        first, second = ("".join(rng.sample(_SYLLABLES, rng.choice((2, 3)))).title() for _ in range(2))
        if row["type"].startswith("movie"):
            return rng.choice(
                (first, f"The {rng.choice(_NOUNS)} of {first}", f"{first} {rng.choice(_NOUNS)}")
            )
        return f"{rng.choice((first, subject(row).split()[0]))} {second}"

    return [row | {"question": row["question"].replace(subject(row), name(row))} for row in rows]


def metaqa_groups(data: Path, split: str, size: int, work: Path) -> Iterator[Group]:
    folder, source = data / "metaqa", "train" if split == "dev" else "test"
    facts = [line.split("|") for line in (folder / "kb.txt").read_text(encoding="utf-8").splitlines()]
    passages, rows = read_rows(folder / "passages.jsonl"), read_rows(folder / f"1hop-{source}.jsonl")
    names = {name for head, _, tail in facts for name in (head, tail)}
    waiting = list({subject(row): row for row in rows if not row["type"].startswith("tag")}.values())

    def take(wanted: Any = bool) -> list[Row]:
        taken = [row for row in waiting if wanted(row)][:size]
        waiting[:] = [row for row in waiting if row not in taken]
        return taken

    def holds_a_name(row: Row) -> bool:
        words = subject(row).split()
        parts = (" ".join(words[a:b]) for b in range(len(words) + 1) for a in range(b))
        return any(part in names and part != subject(row) and len(part) > 3 for part in parts)

    absent = {
        "hidden films and people": take(),
        "hidden, holding another name": take(holds_a_name),
        "hidden, of ordinary words": take(
            lambda row: all(zipf_frequency(word, "en") > 4.3 for word in subject(row).split())
        ),
    }
    people = [subject(row) for group in absent.values() for row in group if row["type"][:5] != "movie"]
    passages = [passage for passage in passages if not any(name in passage["text"] for name in people)]
    titled = {title(passage): passage["text"] for passage in passages}
    in_text = take(lambda row: any(answer in titled.get(subject(row), "") for answer in row["answers"]))
    unstated = take(lambda row: row["type"] in _RELATIONS)
    hidden = {subject(row) for group in absent.values() for row in group}
    gone = {name.lower() for name in hidden | set(map(subject, in_text))}
    cut = {(subject(row), _RELATIONS[row["type"]]) for row in unstated}
    facts = [f for f in facts if not gone & {f[0].lower(), f[2].lower()} and (f[0], f[1]) not in cut]
    untitled = hidden | set(map(subject, unstated))
    index = work / f"metaqa-{split}"
    build_index(facts, index, passages=[passage for passage in passages if title(passage) not in untitled])

    def intact(candidates: list[Row]) -> list[Row]:
        changed = gone | {name.lower() for name in untitled}
        return [r for r in candidates if changed.isdisjoint(map(str.lower, [subject(r), *r["answers"]]))][
            :size
        ]

    yield Group(index, "MetaQA 1-hop", True, intact(rows))
    yield Group(index, "  in lower case", True, lowered(intact(rows)))
    for hops in (2, 3):
        yield Group(
            index, f"MetaQA {hops}-hop", True, intact(read_rows(folder / f"{hops}hop-{source}.jsonl"))
        )
    yield Group(index, "only in a passage", True, in_text)
    yield Group(index, "invented names", False, made_up := invented(take()))
    yield Group(index, "  in lower case", False, lowered(made_up))
    for name, group in absent.items():
        yield Group(index, name, False, group)
        yield Group(index, "  in lower case", False, lowered(group))
    yield Group(index, "known film, hidden fact", False, unstated)
    for name, file in (("TriviaQA", "triviaqa-train-1-passage"), ("WebQuestions", "webq-train")):
        yield Group(
            index, f"off topic: {name}", False, read_rows(data / f"open-qa/{file}.jsonl", split)[:size]
        )


def wikidata_groups(data: Path, split: str, size: int, work: Path) -> Iterator[Group]:
    index = work / "wikidata"
    built = build_index(data / "wikidata-slice", index)
    graph = built.graph
    labels = {graph.label(entity).lower() for entity in range(graph.num_entities)}
    rows = read_rows(data / "open-qa/webq-train.jsonl", split)[: 6 * size]
    examples = ExampleBuilder(built).build([Question(row["question"]) for row in rows])
    best = [max(e.subgraph.nodes, key=lambda node: node.score, default=None) for e in examples]
    found = [row for row, node in zip(rows, best, strict=True) if node and is_right(node.label, row)]
    yield Group(index, "Wikidata: WebQuestions that retrieval answers", True, found[:size])
    films = read_rows(data / f"metaqa/1hop-{'train' if split == 'dev' else 'test'}.jsonl")
    films = [row for row in films if not row["type"].startswith("tag")]
    lacking = [row for row in films if subject(row).lower() not in labels]
    yield Group(index, "Wikidata: films and people that it lacks", False, lacking[:size])
    yield Group(index, "Wikidata: invented names", False, invented(films[:size]))


def text_groups(data: Path, split: str, size: int, work: Path) -> Iterator[Group]:
    rows, index = read_rows(data / "open-qa/nq-1-passage.jsonl", split), work / f"text-{split}"
    kept, titles = rows[size:], {row["ctxs"][0]["title"] for row in rows[size:]}
    build_index([], index, passages=[row["ctxs"][0] for row in kept])
    yield Group(index, "Passages alone: NQ", True, kept[:size])
    lacking = [row for row in rows[:size] if row["ctxs"][0]["title"] not in titles]
    yield Group(index, "Passages alone: NQ, article left out", False, lacking)


def is_right(answer: str, row: Row) -> bool:
    return normalise_fid(answer) in map(normalise_fid, row["answers"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--size", type=int, default=300, help="questions in each group")
    parser.add_argument("--model", default="google/flan-t5-small")
    options = parser.parse_args()
    print(f"{'questions':48}{'count':>6}{'should':>9}{'no answer':>11}{'right':>7}")
    with tempfile.TemporaryDirectory() as work:
        for groups in (metaqa_groups, wikidata_groups, text_groups):
            pipeline = None
            for index, name, answerable, rows in groups(
                options.data, options.split, options.size, Path(work)
            ):
                pipeline = pipeline or Pipeline.open(index, options.model)
                asked = pipeline.ask_many([row["question"] for row in rows], mode="short")
                answers = [answer.answer for answer in asked]
                right = sum(is_right(a or "", row) for a, row in zip(answers, rows, strict=True))
                print(
                    f"{name:48}{len(rows):6}{'answer' if answerable else 'abstain':>9}"
                    f"{answers.count(None) / len(rows):11.1%}{right / len(rows):7.1%}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
