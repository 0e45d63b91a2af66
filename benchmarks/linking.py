"""Our linker beside spaCy's PhraseMatcher: `python -m benchmarks.linking DATA_FOLDER [QUESTIONS_A_SET]`."""

import random
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import spacy
from spacy.matcher import PhraseMatcher
from spacy.util import filter_spans

from benchmarks.default_linker.synthetic import misspell
from fid_kg.config.linking import LinkingConfig
from fid_kg.config.questions import QuestionsConfig
from fid_kg.evaluation.linking import WithGold, fit_linker, score_links
from fid_kg.index.build import build_index
from fid_kg.index.index import Index
from fid_kg.records import Entity
from fid_kg.retrieval.linking import QuestionLinker
from preprocess.questions import read_questions

Link = Callable[[Sequence[str]], list[tuple[Entity, ...]]]


def phrase_matcher(index: Index, *, only_longest: bool) -> Link:
    """The usual light linker: the longest matches in any case, each with its most prominent entity."""
    nlp, names = spacy.blank("en"), np.arange(len(index.aliases))
    matcher, bearers = PhraseMatcher(nlp.vocab, attr="LOWER"), {}
    for name, entity in zip(
        index.aliases.spellings(names), index.aliases.entities(names).tolist(), strict=True
    ):
        bearers.setdefault(name.lower(), (name, entity))
    for name, entity in bearers.values():
        matcher.add(index.graph.entity_id(entity), [nlp.make_doc(name)])

    def link_one(text: str) -> tuple[Entity, ...]:
        spans = filter_spans(matcher(nlp.make_doc(text), as_spans=True))
        spans = sorted(spans, key=lambda span: -len(span.text))[: 1 if only_longest else None]
        return tuple(Entity(span.label_, span.text) for span in spans)

    return lambda texts: list(map(link_one, texts))


def _measure(link: Link, index: Index, questions: list[WithGold]) -> tuple[str, list[tuple[float, bool]]]:
    link(["warm up"])
    started = time.process_time()
    found = link([question.text for question, _ in questions])
    rate = len(questions) / (time.process_time() - started)
    gold = [
        [name for name in gold.entities or () if index.graph.find(name) is not None] for _, gold in questions
    ]
    score = score_links(zip(([entity.id for entity in each] for each in found), gold, strict=True))
    verdicts = [(e.score, e.id in right) for each, right in zip(found, gold, strict=True) for e in each]
    return f"{score.precision:5.1f} {score.recall:5.1f} {score.f1:5.1f} {rate:7,.0f}", verdicts


def _calibration(verdicts: list[tuple[float, bool]]) -> str:
    scores, right = np.array(verdicts).T
    bands = [scores < 0.6, (scores >= 0.6) & (scores < 0.9), scores >= 0.9]
    return "; ".join(
        f"{band.sum():,} links of mean score {scores[band].mean():.2f}: {right[band].mean():.2f} right"
        for band in bands
        if band.any()
    )


def _rewritten(questions: list[WithGold], change: Callable[[str, str], str]) -> list[WithGold]:
    return [(replace(q, text=change(q.text, (gold.entities or ("",))[0])), gold) for q, gold in questions]


def _sets(data: Path, limit: int | None) -> Iterator[tuple[str, str, list[WithGold]]]:
    mintaka = list(read_questions(data / "open-qa/mintaka.jsonl"))
    yield "wikidata", "Mintaka", mintaka
    yield "wikidata", "  even rows", mintaka[::2]
    yield "wikidata", "  odd rows", mintaka[1::2]
    yield "wikidata", "  in lower case", _rewritten(mintaka, lambda text, _: text.lower())
    rng = random.Random(0)
    for hops in (1, 2, 3):
        questions = list(read_questions(data / f"metaqa/{hops}hop-test.jsonl", QuestionsConfig(limit=limit)))
        yield "metaqa", f"MetaQA {hops}-hop", questions
        yield (
            "metaqa",
            "  with a typo",
            _rewritten(questions, lambda text, name: text.replace(name, misspell(name, rng))),
        )
        yield "metaqa", "  in lower case", _rewritten(questions, lambda text, _: text.lower())


def _without_topics(data: Path, folder: Path) -> None:
    """Take films out of the graph and ask about them: any link is wrong."""
    questions = [
        row for row in read_questions(data / "metaqa/1hop-test.jsonl") if row[1].type.startswith("movie")
    ]
    questions = random.Random(0).sample(questions, 1000)
    topics = {gold.entities[0].lower() for _, gold in questions}
    facts = [line.split("|") for line in (data / "metaqa/kb.txt").read_text("utf-8").splitlines()]
    kept = [
        (head, relation, tail)
        for head, relation, tail in facts
        if topics.isdisjoint((head.lower(), tail.lower()))
    ]
    index, texts = build_index(kept, folder / "without"), [question.text for question, _ in questions]
    linkers = {
        "ours": QuestionLinker(index).link_texts,
        "PhraseMatcher": phrase_matcher(index, only_longest=False),
    }
    for name, link in linkers.items():
        best = np.array([max((entity.score for entity in each), default=0) for each in link(texts)])
        linked, sure = np.mean(best > 0), np.mean(best > 0.9)
        print(f"Films not in the graph, {name}: {linked:.1%} get a link, {sure:.1%} above 0.9")


def main(data: Path, limit: int | None) -> None:
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        sources = {"wikidata": data / "wikidata-slice", "metaqa": data / "metaqa/kb.txt"}
        indexes = {name: build_index(source, folder / name) for name, source in sources.items()}
        linkers = {
            name: {
                "ours": QuestionLinker(index).link_texts,
                "PhraseMatcher": phrase_matcher(index, only_longest=False),
                "its longest match": phrase_matcher(index, only_longest=True),
            }
            for name, index in indexes.items()
        }
        print(f"{'':18}" + "".join(f" | {name:25}" for name in linkers["metaqa"]))
        print(f"{'':18}" + " |     P     R    F1     q/s" * 3)
        calibration = []
        for graph, name, questions in _sets(data, limit):
            results = [_measure(link, indexes[graph], questions) for link in linkers[graph].values()]
            print(f"{name:18} | " + " | ".join(row for row, _ in results), flush=True)
            if name in ("Mintaka", "MetaQA 1-hop"):
                calibration.append(f"{name}: {_calibration(results[0][1])}")
        print(*calibration, sep="\n")

        mintaka, config = (
            list(read_questions(data / "open-qa/mintaka.jsonl")),
            LinkingConfig(linker=folder / "fit.json"),
        )
        fit_linker(indexes["wikidata"], mintaka[::2], config)
        fitted = QuestionLinker(indexes["wikidata"], config).link_texts
        print(
            "Mintaka's odd rows, fitted on the even:", _measure(fitted, indexes["wikidata"], mintaka[1::2])[0]
        )
        _without_topics(data, folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else None)
