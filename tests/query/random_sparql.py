"""A small RDF graph with values, and random SPARQL over it, as text."""

from itertools import count
from random import Random

BASE = "http://example.org/"
XSD = "http://www.w3.org/2001/XMLSchema#"
ENTITIES, RELATIONS = 24, "pqr"
NO_VALUES = [":e1", '"unknown"']


def turtle(seed):
    rng, lines = Random(seed), [f"@prefix : <{BASE}> . @prefix xsd: <{XSD}> ."]
    for entity in range(ENTITIES):
        lines.append(f":e{entity} a :e{entity % 3} .")
        for _ in range(rng.randint(1, 4)):
            lines.append(f":e{entity} :{rng.choice(RELATIONS)} :e{int(ENTITIES * rng.random() ** 1.5)} .")
        lines.append(f":e{entity} :size {rng.choice([number(rng)] * 6 + NO_VALUES)} .")
        lines.append(f":e{entity} :born {rng.choice([day(rng)] * 6 + NO_VALUES)} .")
    return "\n".join(lines)


def number(rng):
    return rng.choice([str(rng.randint(-3, 8)), f"{rng.randint(0, 6)}.5"])


def day(rng):
    return f'"{rng.randint(1948, 1952)}-{rng.choice(["01-01", "06-15", "12-31"])}"^^xsd:date'


class Queries:
    """With `wild` above 0, an old variable may stand where a new one belongs: cycles, and odd scopes."""

    def __init__(self, seed, wild=0.0):
        self.rng, self.wild = Random(seed), wild

    def query(self):
        rng, self.numbers, self.seen = self.rng, count(), ["?x"]
        body = self.group("?x", rng.choice([1, 1, 2, 2, 3]))
        named = sorted(set(self.bound))
        head = rng.choice(
            ["SELECT DISTINCT {}"] * 8 + ["select {}", "SELECT (COUNT(DISTINCT {}) AS ?n)", "ASK"]
        )
        if self.wild and rng.random() < 0.1:
            head = rng.choice(["SELECT (COUNT({}) AS ?n)", "SELECT (COUNT(*) AS ?n)"])
        return f"PREFIX : <{BASE}> PREFIX xsd: <{XSD}>\n{head.format(rng.choice(named))} WHERE {body}"

    def entity(self):
        name = f"e{int(ENTITIES * self.rng.random() ** 2)}"
        return self.rng.choice([f":{name}", f":{name}", f"<{BASE}{name}>"])

    def variable(self):
        if self.rng.random() < self.wild:
            return self.rng.choice(self.seen)
        self.seen.append(f"?v{next(self.numbers)}")
        return self.seen[-1]

    def path(self, depth=2):
        rng, kind = self.rng, self.rng.random()
        simple = rng.choice([*(f":{name}" for name in RELATIONS * 2), "a"])
        if kind < 0.6 or not depth:
            return simple
        if kind < 0.68:
            return f"^({self.path(depth - 1)})"
        if kind < 0.84:
            return f"({self.path(depth - 1)}{rng.choice('/|')}{self.path(depth - 1)})"
        if kind < 0.9:
            return f"({self.path(depth - 1)})?"
        return rng.choice([simple, f"({simple}|^:q)", f"(^{simple})", f"({simple}?|:r+)"]) + rng.choice("*+")

    def group(self, root, depth):
        parts, bound = self.patterns(root, depth)
        self.bound = bound
        return f"{{ {' '.join(parts)} }}"

    def patterns(self, root, depth):
        rng = self.rng
        parts, bound = self.edge(root, depth)
        for _ in range(rng.choice([0, 0, 1, 1, 2]) if depth else 0):
            kind = rng.random()
            at = rng.choice(self.seen if rng.random() < self.wild else bound)
            if kind < 0.25:
                more, inner = self.edge(at, depth - 1)
                parts, bound = parts + (more if rng.random() < 0.7 else ["{", *more, "}"]), bound + inner
            elif kind < 0.35:
                parts.append(f"{self.group(at, depth - 1)} UNION {self.group(at, depth - 1)}")
            elif kind < 0.42:
                other = self.variable()
                parts.append(f"{{ {at} {self.path()} {other} }} UNION {{ {other} {self.path()} {at} }}")
                parts += self.edge(other, 0)[0]
                bound.append(other)
            elif kind < 0.54:
                parts.insert(
                    rng.randint(0, len(parts)) if rng.random() < self.wild else len(parts),
                    f"MINUS {self.group(at, depth - 1)}",
                )
            elif kind < 0.7:
                parts.insert(0, f"FILTER {rng.choice(['', 'NOT '])}EXISTS {self.group(at, depth - 1)}")
            elif kind < 0.75:
                parts.append(f"VALUES {at} {{ {' '.join(self.entity() for _ in range(6))} }}")
            elif kind < 0.83:
                parts.insert(0, f"FILTER({self.expression(at, self.about_entity)})")
            else:
                value = f"?n{next(self.numbers)}"
                relation, test = rng.choice([(":size", self.about_number), (":born", self.about_date)])
                parts.append(f"{at} {relation} {value} . FILTER({self.expression(value, test)})")
        return parts, bound

    def edge(self, root, depth):
        rng, kind = self.rng, self.rng.random()
        if kind < 0.1:
            inner = rng.choice(["[]", f"[ :p {self.entity()} ]", "[ :q [] ; :p [ :r [] ] , [] ]"])
            return [f"{root} {self.path()} {inner} {rng.choice(['', '; :q []', ', [ a :e1 ] ;'])} ."], [root]
        if kind < 0.13:
            return [f"[ :{rng.choice(RELATIONS)} {root} ] {rng.choice(['', ':q [] ; a :e0'])} ."], [root]
        if kind < 0.16:
            return [f"{root} {rng.choice([f':size {number(rng)}', f':born {day(rng)}'])} ."], [root]
        if kind < 0.45 or not depth:
            other, parts, bound = self.entity(), [], []
        else:
            other = self.variable()
            parts, bound = self.patterns(other, depth - 1) if kind < 0.85 else ([], [other])
        ends = rng.sample([root, other], 2)
        comment = " # ?x <is> 'not' {read\n" if rng.random() < 0.05 else ""
        return [f"{ends[0]} {self.path()} {ends[1]} .{comment}", *parts], [root, *bound]

    def expression(self, variable, test, depth=2):
        kind = self.rng.random()
        if kind < 0.6 or not depth:
            return test(variable)
        one, other = (self.expression(variable, test, depth - 1) for _ in range(2))
        return f"!({one})" if kind < 0.75 else f"({one} {self.rng.choice(['&&', '||'])} {other})"

    def compare(self, left, right):
        left, right = self.rng.sample([left, right], 2)
        return f"{left} {self.rng.choice(['<', '<=', '=', '!=', '>=', '>'])} {right}"

    def about_entity(self, variable):
        rng = self.rng
        return rng.choice(
            [
                f"{variable} {rng.choice(['=', '!=', '!='])} {self.entity()}",
                f"{variable} {rng.choice(['IN', 'NOT IN'])} ({self.entity()}, {self.entity()})",
                f"EXISTS {{ {variable} :p {self.entity()} }}",
            ]
        )

    def about_number(self, variable):
        listed = f"{variable} {self.rng.choice(['IN', 'NOT IN'])} ({number(self.rng)}, {number(self.rng)})"
        return listed if self.rng.random() < 0.2 else self.compare(variable, number(self.rng))

    def about_date(self, variable):
        if self.rng.random() < 0.5:
            return self.compare(f"YEAR({variable})", str(self.rng.randint(1948, 1952)))
        return self.compare(variable, day(self.rng))
