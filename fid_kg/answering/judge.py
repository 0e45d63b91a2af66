"""What the evidence can answer, decided before the reader runs; and what to make of the reader's answer."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from fid_kg.answer import Answer
from fid_kg.answering.passages import PassageCheck, PassageSupport, holds
from fid_kg.answering.paths import GraphSupport, PathCheck
from fid_kg.answering.words import Vocabulary, Word, spelled
from fid_kg.models.grounding import ground, mentions
from fid_kg.records import Example, Fact, Prediction, Question, Subgraph, readable
from fid_kg.retrieval.examples import ExampleBuilder

_POLAR = re.compile(
    r"\W*(is|are|was|were|do|does|did|has|have|had)\b(?!.*\b(or|wh\w+|how)\b)(?! you\b)", re.I
)
_COUNTING = re.compile(r"\bhow many\b", re.I)
_QUANTITY = re.compile(r"\W?\d[\d,. ]*\S*")
_NEGATED = re.compile(r"\b(not|never|except|without)\b|n['’]t\b")
_ABBREVIATED = re.compile(r"\b([A-Z]|[JS]r|Inc|Ltd|Co|Bros)\.$")
_LISTED_RELATIONS = 8
_RIVAL = 0.8  # the reader may prefer a node with this share of the best one's score


@dataclass(frozen=True)
class Case:
    example: Example
    words: list[Word]
    graph: GraphSupport | None  # None unless a path answers the question
    passages: tuple[PassageSupport, ...]  # those on the question's subject
    is_given: bool = False  # the caller brought the evidence or the choices, and vouches for them

    @property
    def is_answerable(self) -> bool:
        return bool(self.is_given or self.graph or self.passages)


class Judge:
    def __init__(self, builder: ExampleBuilder, *, is_reader_trained: bool) -> None:
        assert builder.index is not None
        self._builder, self._index, self._is_reader_trained = builder, builder.index, is_reader_trained
        self.vocabulary = Vocabulary(builder.config.linking.spacy_pipeline)
        self._passages = PassageCheck(self.vocabulary, len(self._index.passages or ()))

    @cached_property
    def _paths(self) -> PathCheck:
        builder = self._builder
        return PathCheck(
            builder.linker,
            builder.retriever.names,
            builder.embedder,
            self.vocabulary,
            is_trained=builder.config.retriever is not None,
        )

    def examine(self, question: Question, example: Example) -> Case:
        words = self.vocabulary.split_question(example.question)
        graph, relational = None, set[Word]()
        if self._index.graph.num_facts and question.graph is None:
            graph, relational = self._paths.check(example, words)
        checked = (self._passages.support(passage, words, relational) for passage in example.passages)
        found = [support for support in checked if support]
        fullest = max((support.coverage for support in found), default=0.0)
        passages = tuple(s for s in found if s.is_subject or s.coverage > fullest - 0.1)
        if graph and not graph.is_exact and any(support.is_subject for support in passages):
            graph = None  # the linker settled for a similar name, and a passage has the very one
        negations = (match.start() for match in _NEGATED.finditer(example.question))
        if any(not any(e.start <= at < e.end for e in example.entities) for at in negations):
            graph = None  # a path shows what is so, never what is not
        is_given = bool(question.graph or question.passages or question.choices)
        return Case(example, words, graph, passages, is_given)

    def for_reader(self, case: Case) -> Example:
        """Evidence on other subjects costs time and misleads, but a trained reader is used to it."""
        if case.is_given or (case.graph and self._is_reader_trained):
            return case.example
        subgraph = case.example.subgraph if case.graph else Subgraph()
        return replace(case.example, subgraph=subgraph, passages=tuple(p.passage for p in case.passages))

    def refusal(self, case: Case) -> Answer:
        """No answer, and the likeliest reason."""
        example = case.example
        unknown = self.unknown_names(case)
        if unknown and not case.passages:
            reason = f'Found nothing on "{unknown[0]}" that answers this.'
        elif example.entities or case.passages:
            reason = f"The facts and passages found do not say.{self._what_is_known(example)}"
        else:
            reason = "Nothing in the index matches the question."
        return replace(self.answer_with(case, None), reason=reason)

    def _what_is_known(self, example: Example) -> str:
        """The graph's own words for what it knows, since the question may only have used others."""
        graph = self._index.graph
        if not example.entities or (entity := graph.find(example.entities[0].id)) is None:
            return ""
        slots = graph.slots([entity]).slot.tolist()
        names = list(dict.fromkeys(readable(graph.relation_labels[slot >> 1]) for slot in slots))
        listed = ", ".join(names[:_LISTED_RELATIONS]) + " and more" * (len(names) > _LISTED_RELATIONS)
        return f" For {graph.label(entity)}, the graph has: {listed}." if names else ""

    def unknown_names(self, case: Case) -> list[str]:
        names, example = self.vocabulary.names(case.words), case.example
        return [spelled(example.question, n) for n in names if not all(w.is_in(example.entities) for w in n)]

    def trusts_links(self, case: Case) -> bool:
        example = case.example
        return not (example.entities and self._index.graph.num_facts) or not self._paths.are_guesses(
            example.question, case.words, example.entities
        )

    def verdict(self, case: Case, prediction: Prediction) -> Answer:
        """The reader's answer if the evidence supports it, or else the graph's, or else none."""
        example, graph = case.example, case.graph
        if example.choices:
            return self.answer_with(case, prediction)
        text = _without_full_stop(prediction.text, example)
        prediction = replace(prediction, text=text, answers=(text, *prediction.answers[1:]))
        if _POLAR.match(example.question):
            return self._yes_or_no(case, prediction)
        is_echo = mentions(example.question, text) and not re.search(r"\bor\b", example.question)
        holding = [] if is_echo else [p for p in case.passages if p.bears_out(text, prediction.confidence)]
        in_text = bool(holding)
        if not graph:
            is_supported = in_text or (case.is_given and prediction.supported and not is_echo)
            return self.answer_with(case, prediction) if is_supported else self.refusal(case)

        scores = [
            n.score for n in example.subgraph.nodes if mentions(text, n.label) and mentions(n.label, text)
        ]
        least = 0.0 if self._is_reader_trained else graph.node.score * (_RIVAL if graph.is_plain else 0.5)
        in_graph = not is_echo and bool(scores) and max(scores) >= least
        if in_graph and graph.is_plain and not self._is_reader_trained:
            in_graph = [fact.relation for fact in prediction.citations] == [f.relation for f in graph.path]
        says_more = any(word.stem in p.stems for p in holding for word in graph.leftover)
        if in_text and not in_graph and (says_more or not graph.is_plain):
            return self.answer_with(case, replace(prediction, answers=(text,), citations=()))
        if _COUNTING.search(example.question) and not all(map(_QUANTITY.fullmatch, graph.answers)):
            return self._count(case, graph, prediction)
        if in_graph:
            return self.answer_with(case, prediction)
        found = Prediction(
            graph.node.label, graph.node.score, prediction.passage_scores, graph.answers, graph.path
        )
        return replace(self.answer_with(case, replace(found, supported=True)), source="graph")

    def beyond(self, case: Case, answer: Answer, named: set[str]) -> Answer:
        """For "what else": the answer without what the conversation has already named."""
        if named.isdisjoint(answer.answers) or not answer.citations:
            return answer
        if not (fresh := tuple(label for label in answer.answers if label not in named)):
            return replace(self.answer_with(case, None), reason="The graph has no others.")
        if fresh[0] == answer.answer:
            return replace(answer, answers=fresh)
        path = ground(fresh[0], case.example).citations
        found = Prediction(fresh[0], min(fact.score for fact in path), (), fresh, path, True)
        return replace(self.answer_with(case, found), source="graph")

    def _yes_or_no(self, case: Case, prediction: Prediction) -> Answer:
        """A missing fact is not a false one, so the graph can only say yes."""
        graph, example = case.graph, case.example
        if graph and (joining := self._joining_fact(example, graph)):
            found = Prediction("yes", graph.node.score, prediction.passage_scores, (), (joining,), True)
            return replace(self.answer_with(case, found), source="graph")
        if (case.is_given or (self._is_reader_trained and case.passages)) and prediction.text:
            return self.answer_with(case, prediction)
        if graph and len(example.entities) == 1:  # "is there a director for X?" asks for the name
            found = Prediction(graph.node.label, graph.node.score, (), graph.answers, graph.path, True)
            return replace(self.answer_with(case, found), source="graph")
        return self.refusal(case)

    def _joining_fact(self, example: Example, support: GraphSupport) -> Fact | None:
        """The fact between the question's two entities that has the relation asked about."""
        labels = {entity.label for entity in example.entities}
        if not support.is_plain or len(support.path) > 1 or len({e.start for e in example.entities}) != 2:
            return None
        facts = (fact for fact in example.subgraph.facts() if fact.relation == support.path[0].relation)
        return next(
            (fact for fact in facts if fact.head != fact.tail and {fact.head, fact.tail} <= labels), None
        )

    def _count(self, case: Case, support: GraphSupport, prediction: Prediction) -> Answer:
        """Counted in the whole graph, since the subgraph may hold only some."""
        graph, (fact, *further) = self._index.graph, support.path
        start = next(e for e in case.example.entities if e.label in (fact.head, fact.tail))
        entity, end = graph.find(start.id), graph.find(support.node.id)
        if further or not support.is_plain or entity is None or end is None:
            return self.refusal(case)
        slot = next(
            s for s in graph.slots_between(entity, end) if graph.relation_labels[s >> 1] == fact.relation
        )
        slots = graph.slots([entity])
        cited = tuple(ground(label, case.example).citations[-1] for label in support.answers)
        count = str(slots.size[slots.slot == slot][0])
        found = Prediction(count, support.node.score, prediction.passage_scores, (), cited, True)
        return replace(self.answer_with(case, found), source="graph")

    def answer_with(self, case: Case, prediction: Prediction | None, read: Example | None = None) -> Answer:
        """`read` is what the reader was given, if not `for_reader(case)`."""
        example, found = case.example, prediction or Prediction("")
        attention = dict(zip((read or self.for_reader(case)).passages, found.passage_scores, strict=False))
        relevant = example.passages if case.is_given else [support.passage for support in case.passages]
        cited = {p for p in relevant if any(holds(p, answer) for answer in found.answers[:1])}
        ranked = sorted(
            example.passages, key=lambda p: (p not in cited, p not in relevant, -attention.get(p, 0))
        )
        return Answer(
            question=example.question,
            read_as=example.question,
            answer=prediction.text if prediction else None,
            source="reader" if prediction else None,
            confidence=found.confidence,
            answers=found.answers,
            supported=found.supported,
            entities=example.entities,
            citations=found.citations,
            subgraph=example.subgraph,
            passages=tuple(replace(passage, score=attention.get(passage, 0.0)) for passage in ranked),
            cited_passages=sum(passage in cited for passage in ranked),
        )


def _without_full_stop(text: str, example: Example) -> str:
    """An untrained reader copies the stop that ends a sentence. "Jr." and "U.S.A." keep theirs."""
    if any(node.label == text for node in example.subgraph.nodes) or _ABBREVIATED.search(text):
        return text
    return text.rstrip(".")
