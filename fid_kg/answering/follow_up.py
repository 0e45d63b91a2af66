"""Spell out a question that leans on the conversation, or whose entities the user has corrected.

The result is an ordinary question, so linking, search and the reader need know nothing of conversations.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from fid_kg.answer import Turn
from fid_kg.answering.judge import Case, Judge
from fid_kg.answering.words import Word, spelled
from fid_kg.graph.view import GraphView
from fid_kg.records import Entity, Question, readable
from fid_kg.retrieval.examples import ExampleBuilder
from fid_kg.retrieval.seeds import find_name
from fid_kg.retrieval.wording import word_set

REMEMBERED_TURNS = 6
_PERSONAL, _POSSESSIVE = word_set("he him his she her hers"), word_set("his hers its their theirs")
_PRONOUNS = _PERSONAL | _POSSESSIVE | word_set("it they them there")
_POINTING = word_set("this that these those")
_OPENING = re.compile(r"\W*(?:(?:and|ok|okay|so|then|now)\b\W*)*(?P<about>(?:what|how) about\b\s*)?", re.I)
_WHO = re.compile(r"\b(who|whom|whose|which person)\b", re.I)
_OTHER = re.compile(r" (else|other)\b")
_OF_A_PERSON = re.compile(r"\b(born|birth|gender|spouse|married|occupation|educated|works?|worked|reports)\b")
_A_ROLE = re.compile(
    r"((directed|written|authored|composed|performed|painted|founded|managed) by"
    r"|(?<!quart)[eo]rs?|ists?|ceo|spouse|parents?|child|children|reports to)$"
)


class _Gap(NamedTuple):
    """Where in the text a name goes, and what is written around it."""

    start: int
    end: int
    before: str = ""
    after: str = ""
    is_person: bool | None = None


class FollowUps:
    def __init__(self, builder: ExampleBuilder, judge: Judge) -> None:
        self._builder, self._judge, self._vocabulary = builder, judge, judge.vocabulary

    def resolve(self, question: Question, history: Sequence[Turn]) -> Question:
        if question.graph is not None:
            return question
        if question.entities is not None:
            return self._corrected(question)
        history = [turn for turn in history[-REMEMBERED_TURNS:] if turn.question.strip()]
        if not history:
            return question
        opening = _OPENING.match(question.text)
        assert opening is not None
        text = _OTHER.sub("", question.text[opening.end() :])  # see `already_named`
        is_elliptic = any(map(str.isalpha, opening[0]))
        linked, words = self._builder.linker.link_texts([text])[0], self._vocabulary.split_question(text)
        if is_elliptic and (swapped := self._swapped(text, words, linked, history[-1])):
            return replace(question, text=swapped)

        named = [w for w in words if (w.is_in(linked) and not w.is_small) or self._vocabulary.is_name(w)]
        gap = self._pronoun(words, linked, named)
        needs_proof = gap is None and not is_elliptic
        if gap is None:
            if named or not words:
                return question
            end = words[-1].end
            gap = _Gap(end, end, " " if words[-1].is_small else " of ")
        attempts = [
            replace(question, **_filled(text, gap, entity, linked))
            for entity in self._referents(history, gap)
        ]
        if not attempts:
            return question
        fits = [_fit(case) for case in map(self._judge.examine, attempts, self._builder.build(attempts))]
        # "Who was the director?" follows up; "what is the capital of peru" does not.
        if needs_proof and max(fits) < 2:
            return question
        return attempts[fits.index(max(fits))]

    def _pronoun(self, words: list[Word], linked: Sequence[Entity], named: list[Word]) -> _Gap | None:
        """The first pronoun, unless the question itself has what it may stand for."""
        for position, word in enumerate(words):
            if word in named:
                return None
            following = words[position + 1 : position + 2]
            if word.is_in(linked) and word.is_capital:
                continue
            if word.key in _PERSONAL or (word.key in _PRONOUNS and (not named or word.key in _POSSESSIVE)):
                if word.key == "there" and following:
                    continue  # "is there a sequel"
                owns = word.key in _POSSESSIVE or (
                    word.key == "her" and following and not following[0].is_small
                )
                is_person = True if word.key in _PERSONAL else False if word.key in ("it", "its") else None
                return _Gap(word.start, word.end, "in " * (word.key == "there"), "'s" * bool(owns), is_person)
            if word.key in _POINTING and not named:
                if not following:
                    return _Gap(word.start, word.end)
                follows_a_noun = position and not words[position - 1].is_small and words[position + 2 :]
                if word.key != "that" or not follows_a_noun:  # not "the film that won"
                    is_noun = not following[0].key.endswith("ed") and following[0].key not in ("about", "in")
                    return _Gap(word.start, following[0].end if is_noun else word.end)
        return None

    def _swapped(self, text: str, words: list[Word], linked: Sequence[Entity], last: Turn) -> str | None:
        """ "What about Heat?" is the last question with another name in it."""
        names = [word for word in words if word.is_in(linked) or self._vocabulary.is_name(word)]
        rest = [
            w for w in words if w not in names and not (names and names[0].start < w.start < names[-1].end)
        ]
        if not names or any(not word.is_small or word.key.startswith("wh") for word in rest):
            return None
        earlier = (*last.entities, *self._names_in(last.question))
        spans = [(entity.start, entity.end) for entity in earlier if entity.start >= 0]
        if not spans:
            return None
        first = min(names[0].start, *(entity.start for entity in linked), len(text))
        return last.question[: spans[0][0]] + text[first : names[-1].end] + last.question[spans[0][1] :]

    def _referents(self, history: Sequence[Turn], gap: _Gap) -> list[Entity]:
        """What a gap may stand for, the likeliest first: from the last turn, and the last that suits."""
        suitable, others = list[Entity](), list[Entity]()
        linker, is_person = self._builder.linker, gap.is_person
        graph = linker.index.graph
        for age, turn in enumerate(reversed(history)):
            asks_who = bool(_WHO.search(turn.question))
            groups = (turn.answers[:1], turn.entities[:2] or self._names_in(turn.question)[:1])
            answer_first = gap.start < gap.end and (asks_who or not is_person)
            for named in (entity for group in groups[:: 1 if answer_first else -1] for entity in group):
                if named.id and (number := linker.resolve(named.id)) is not None:
                    entity = Entity(graph.entity_id(number), graph.label(number))
                    is_personal = _has_personal_facts(graph, number)
                elif named.label[:1].isupper() or not named.id:  # a name that only passages can know
                    entity, is_personal = Entity("", named.label), False
                else:
                    continue
                if is_person in (None, is_personal or (asks_who and named in groups[0])):
                    suitable.append(entity)
                elif age == 0 and not is_personal:
                    others.append(entity)
            if suitable or (others and not others[0].id and not turn.answers):
                break
        return list(dict.fromkeys(suitable + others))

    def _names_in(self, text: str) -> tuple[Entity, ...]:
        names = self._vocabulary.names(self._vocabulary.split_question(text))
        return tuple(Entity("", spelled(text, name), name[0].start, name[-1].end) for name in names)

    def _corrected(self, question: Question) -> Question:
        """Put each given entity's label in place of the words that it stands for."""
        text, entities = question.text, list(self._builder.linker.link([question])[0])
        for number, entity in enumerate(entities):
            if not 0 <= entity.start < entity.end <= len(text):
                start, end = find_name(text, entity.label)
                entities[number] = replace(entity, start=start, end=end)
        names = self._vocabulary.names(self._vocabulary.split_question(text))
        free = [name for name in names if not any(word.is_in(entities) for word in name)]
        for number, entity in enumerate(entities):
            if entity.start < 0 and len(free) == 1:
                name = free.pop()
                entities[number] = replace(entity, start=name[0].start, end=name[-1].end)
        for number in range(len(entities)):
            entity, others = entities[number], entities[:number] + entities[number + 1 :]
            if entity.start >= 0 and not any(o.start < entity.end and entity.start < o.end for o in others):
                filled = _filled(text, _Gap(entity.start, entity.end), entity, others)
                text, (placed, *moved) = filled["text"], filled["entities"]
                entities = [*moved[:number], placed, *moved[number:]]
        return replace(question, text=text, entities=tuple(entities))


def already_named(question: str, history: Sequence[Turn]) -> set[str]:
    """The labels that "what else" asks to go beyond."""
    if not _OTHER.search(question):
        return set()
    return {e.label for turn in history[-REMEMBERED_TURNS:] for e in (*turn.entities, *turn.answers[:1])}


def _filled(text: str, gap: _Gap, entity: Entity, others: Sequence[Entity]) -> dict[str, Any]:
    """A Question's text and entities, with the entity named in the gap. One without an id is a bare name."""
    start, written = gap.start + len(gap.before), gap.before + entity.label + gap.after
    shift = len(written) - (gap.end - gap.start)
    moved = [
        replace(other, start=other.start + shift, end=other.end + shift) if other.start >= gap.end else other
        for other in others
        if other.start >= gap.end or other.end <= gap.start
    ]
    placed = Entity(entity.id, entity.label, start, start + len(entity.label))
    return {
        "text": text[: gap.start] + written + text[gap.end :],
        "entities": (placed, *moved) if entity.id else None,
    }


def _has_personal_facts(graph: GraphView, entity: int) -> bool:
    slots = graph.slots([entity]).slot.tolist()
    names = [(slot & 1, readable(graph.relation_labels[slot >> 1])) for slot in slots]
    if any(_OF_A_PERSON.search(name) for is_tail, name in names if not is_tail):
        return True
    return 2 * sum(bool(_A_ROLE.search(name)) for is_tail, name in names if is_tail) >= max(len(names), 1)


def _fit(case: Case) -> int:
    """From 2 on, a plain path accounts for every word. At 1 the evidence may answer, and at 0 it does not."""
    if case.graph and case.graph.is_plain and not case.graph.leftover:
        return 2 + (len(case.graph.path) == 1)
    return int(bool(case.graph or any(not support.least_confidence for support in case.passages)))
