"""Link a question file, score the links against gold entities, and fit the linker to them."""

import random
from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from entity_linking.weights import Weights
from fid_kg.config.linking import FITTED_LINKER, LinkingConfig
from fid_kg.data import batched
from fid_kg.errors import UserError
from fid_kg.folders import write_json, write_jsonl
from fid_kg.index.index import Index
from fid_kg.progress import note, track
from fid_kg.records import Gold, Question
from fid_kg.retrieval.linking import QuestionLinker, check_lengths, read_weights

WithGold = tuple[Question, Gold]

_QUESTIONS_AT_ONCE = 2000
_FEWEST_HELD_OUT = 20


@dataclass(frozen=True)
class LinkingScore:
    """Counts over all questions. Gold entities that the graph lacks are not held against recall."""

    questions: int = 0
    linked: int = 0
    right: int = 0
    gold: int = 0
    gold_not_in_graph: int = 0

    @property
    def precision(self) -> float:
        return 100 * self.right / max(self.linked, 1)

    @property
    def recall(self) -> float:
        return 100 * self.right / max(self.gold, 1)

    @property
    def f1(self) -> float:
        return 200 * self.right / max(self.linked + self.gold, 1)

    def __str__(self) -> str:
        return f"precision {self.precision:.1f}, recall {self.recall:.1f}, F1 {self.f1:.1f}"


def score_links(pairs: Iterable[tuple[Collection[str], Collection[str | None]]]) -> LinkingScore:
    """Score each question's linked ids against its gold ids, among which None is one that the graph lacks."""
    questions = linked = right = gold = absent = 0
    for found, expected in pairs:
        known = set(expected) - {None}
        questions += 1
        linked += len(set(found))
        right += len(known.intersection(found))
        gold += len(known)
        absent += sum(entity is None for entity in expected)
    return LinkingScore(questions, linked, right, gold, absent)


@dataclass(frozen=True)
class LinkReport:
    questions: int
    with_entity: int
    score: LinkingScore  # of the questions that have gold entities
    unknown: tuple[str, ...]  # given with the questions, but not in the graph

    def __str__(self) -> str:
        lines = [f"{self.questions:,} questions, {self.with_entity:,} with an entity"]
        if self.score.questions:
            lines.append(f"On {self.score.questions:,} with gold entities: {self.score}")
        if absent := self.score.gold_not_in_graph:
            lines.append(f"Gold entities that the graph lacks, left out of recall: {absent:,}")
        if self.unknown:
            lines.append(
                f"Given entities that the graph lacks: {len(self.unknown):,} (see `unknown` in the output)"
            )
        return "\n".join(lines)


def link_questions(linker: QuestionLinker, questions: Iterable[WithGold], out: str | Path) -> LinkReport:
    """Write each question's entities as JSON lines, and score those that have gold entities."""
    judged, linked = [], []

    def rows() -> Iterator[dict[str, Any]]:
        for batch in batched(track(questions, "Linking"), _QUESTIONS_AT_ONCE):
            found = linker.link([question for question, _ in batch])
            for (question, gold), entities in zip(batch, found, strict=True):
                linked.append(bool(entities))
                if gold.entities is not None:
                    judged.append(([entity.id for entity in entities], _gold_ids(linker, gold)))
                row = {"id": question.id, "entities": [asdict(entity) for entity in entities]}
                unknown = [given.id for given in question.entities or () if given.id in linker.unknown]
                yield row | ({"unknown": unknown} if unknown else {})

    write_jsonl(out, rows())
    return LinkReport(len(linked), sum(linked), score_links(judged), tuple(sorted(linker.unknown)))


@dataclass(frozen=True)
class FitReport:
    path: Path
    questions: int
    held_out: tuple[LinkingScore, LinkingScore] | None  # before and after; None for too few questions

    def __str__(self) -> str:
        lines = [f"Fitted on {self.questions:,} questions and saved to {self.path}"]
        if self.held_out:
            before, after = self.held_out
            lines.append(f"A trial fit, on the {after.questions:,} questions held out of it:")
            lines += [f"  built-in: {before}", f"  fitted:   {after}"]
        return "\n".join(lines)


def fit_linker(index: Index, questions: Iterable[WithGold], config: LinkingConfig | None = None) -> FitReport:
    """Learn from gold entities, starting from the built-in weights.

    The result goes to `config.linker`, or else into the index, where every command finds it.
    """
    from entity_linking.fitting import NothingToLearn, fit  # scipy.optimize is slow to import

    config = config or LinkingConfig()
    path = Path(config.linker or index.path / FITTED_LINKER)
    if config.linker and path.exists():
        read_weights(path)  # replace nothing but an earlier linker
    annotated = [(question.text, gold) for question, gold in questions if gold.entities is not None]
    if not annotated:
        raise UserError("No question has `gold_entities`. Add them, as ids or labels, or leave out --fit.")
    random.Random(0).shuffle(annotated)
    built_in = QuestionLinker(index, config, Weights.default())
    check_lengths([text for text, _ in annotated])

    def fitted_on(part: list[tuple[str, Gold]]) -> Weights:
        gold = [{built_in.resolve(name) for name in gold.entities or ()} for _, gold in part]
        try:
            return fit(built_in.linker, [text for text, _ in part], gold)
        except NothingToLearn as error:
            raise UserError(
                f"Cannot fit: {error}. Check that `gold_entities` are of {index.path}."
            ) from error

    def score_on(part: list[tuple[str, Gold]], linker: QuestionLinker) -> LinkingScore:
        found = linker.link_texts([text for text, _ in part])
        expected = (_gold_ids(linker, gold) for _, gold in part)
        return score_links(zip(([entity.id for entity in each] for each in found), expected, strict=True))

    note(f"Fitting on {len(annotated):,} questions")
    weights, held_out = fitted_on(annotated), None
    if (cut := len(annotated) // 5) >= _FEWEST_HELD_OUT:
        trial = QuestionLinker(index, config, fitted_on(annotated[cut:]))
        held_out = score_on(annotated[:cut], built_in), score_on(annotated[:cut], trial)
    write_json(path, weights.to_json() | {"policy": index.policy})
    return FitReport(path, len(annotated), held_out)


def _gold_ids(linker: QuestionLinker, gold: Gold) -> list[str | None]:
    entities = map(linker.resolve, gold.entities or ())
    return [None if entity is None else linker.index.graph.entity_id(entity) for entity in entities]
