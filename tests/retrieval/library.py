"""An invented graph of books, and a plain traversal to check retrieval against."""

import random

from fid_kg.records import Entity, Question

PASSAGES = [
    {"id": "1", "title": "Glaciers", "text": "A glacier is a slow river of ice."},
    {"id": "2", "title": "Volcanoes", "text": "Lava flows from a volcano."},
]


def library():
    generator = random.Random(0)
    facts = [(f"Person {n}", "born_in", f"Town {n % 7}") for n in range(20)]
    facts += [(f"Person {n}", "mentor_of", f"Person {n + 1}") for n in range(19)]
    for book in range(60):
        facts += [
            (f"Book {book}", "written_by", f"Person {book % 20}"),
            (f"Book {book}", "published_by", f"Press {generator.randrange(4)}"),
            (f"Book {book}", "has_genre", generator.choice(["poetry", "history", "travel", "fantasy"])),
        ]
    return facts


def traverse(start, *relations):
    """A relation that starts with ~ is followed backward. No fact is taken twice."""
    paths = [(start, ())]
    for relation in relations:
        source, target = (2, 0) if relation.startswith("~") else (0, 2)
        paths = [
            (fact[target], (*used, fact))
            for end, used in paths
            for fact in library()
            if fact[1] == relation.lstrip("~") and fact[source] == end and fact not in used
        ]
    return {end for end, _ in paths}


def about(template, *names):
    return Question(template.format(*names), entities=tuple(Entity(name, name) for name in names))


def best_nodes(example):
    best = max(node.score for node in example.subgraph.nodes)
    return {node.label for node in example.subgraph.nodes if node.score == best}


def triples(example):
    return [(fact.head, fact.relation, fact.tail) for fact in example.subgraph.facts()]
