"""A subgraph as SVG, with no script, so that it also shows in a saved notebook."""

from collections import defaultdict
from collections.abc import Sequence
from html import escape
from typing import Literal

from fid_kg.records import Subgraph, readable

Mark = Literal["entity", "answer", "path", "other"]

_COLOURS = {  # fill, outline, text
    "entity": ("#3b5bdb", "#3b5bdb", "#fff"),
    "answer": ("#0b7a55", "#0b7a55", "#fff"),
    "path": ("#fff", "#0b7a55", "#1c2333"),
    "other": ("#fff", "#c5cbd8", "#4a5468"),
}
_MOST_EDGES, _LONGEST_LABEL = 40, 24
_NODE_WIDTH, _NODE_HEIGHT, _COLUMN, _ROW, _MARGIN = 170, 26, 320, 36, 12


def draw(subgraph: Subgraph, marks: Sequence[Mark], cited: Sequence[bool]) -> str:
    """Columns by distance from the question's entities. Of a large subgraph, the best facts are drawn."""
    shown = sorted(range(len(subgraph.edges)), key=lambda number: not cited[number])[:_MOST_EDGES]
    if not shown:
        return ""
    places = _places(subgraph, shown)
    width = max(x for x, _ in places.values()) + _NODE_WIDTH + _MARGIN + 60
    height = max(y for _, y in places.values()) + _NODE_HEIGHT + _MARGIN
    parts = [f'<rect width="{width}" height="{height}" rx="8" fill="#f8f9fc"/>']
    labels: dict[tuple[float, float], list[str]] = defaultdict(list)
    for number in reversed(shown):  # cited facts are painted last
        edge = subgraph.edges[number]
        (x0, y0), (x1, y1) = sorted((places[edge.head], places[edge.tail]))
        x0, y0, y1 = x0 + _NODE_WIDTH, y0 + _NODE_HEIGHT / 2, y1 + _NODE_HEIGHT / 2
        is_beside = x1 < x0
        x1, bend = (x0, x0 + 50) if is_beside else (x1, x0 + 30)
        stroke = 'stroke="#0b7a55" stroke-width="2"' if cited[number] else 'stroke="#c5cbd8"'
        name = _short(readable(edge.relation))
        if edge.probability is not None:
            stroke, name = f'{stroke} stroke-dasharray="5 4"', f"{name} (predicted, {edge.probability:.2g})"
        parts.append(f'<path d="M{x0} {y0}C{bend} {y0} {bend} {y1} {x1} {y1}" fill="none" {stroke}/>')
        text = f"{name} →" if places[edge.head] < places[edge.tail] else f"← {name}"
        spot = (x0 + 110, (y0 + y1) / 2) if is_beside else (x1 - 6, y1 - 4)
        labels[spot] = list(dict.fromkeys([text, *labels[spot]]))
    parts += [
        f'<text x="{x}" y="{y + 14 * row}" text-anchor="end" font-size="10" fill="#4a5468">'
        f"{escape(text)}</text>"
        for (x, y), texts in labels.items()
        for row, text in enumerate(texts[:2])
    ]
    for node, (x, y) in places.items():
        (fill, outline, ink), label = _COLOURS[marks[node]], subgraph.nodes[node].label
        parts.append(
            f"<g><title>{escape(label)}</title>"
            f'<rect x="{x}" y="{y}" width="{_NODE_WIDTH}" height="{_NODE_HEIGHT}" rx="7" fill="{fill}" '
            f'stroke="{outline}"/><text x="{x + _NODE_WIDTH / 2}" y="{y + 17}" text-anchor="middle" '
            f'font-size="12" fill="{ink}">{escape(_short(label))}</text></g>'
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'style="max-width:100%;height:auto" font-family="sans-serif" role="img">{"".join(parts)}</svg>'
    )


def _short(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else f"{label[: _LONGEST_LABEL - 1]}…"


def _places(subgraph: Subgraph, shown: Sequence[int]) -> dict[int, tuple[float, float]]:
    """A breadth-first tree in which each leaf has a row, and each parent stands level with its children."""
    beside: dict[int, list[int]] = defaultdict(list)
    for edge in (subgraph.edges[number] for number in shown):
        beside[edge.head].append(edge.tail)
        beside[edge.tail].append(edge.head)
    children: dict[int, list[int]] = {}
    places: dict[int, tuple[float, float]] = {}
    rows = 0

    def place(node: int, depth: int) -> float:
        nonlocal rows
        heights = [place(child, depth + 1) for child in children[node]]
        y = sum(heights) / len(heights) if heights else _MARGIN + rows * _ROW
        rows += not heights
        places[node] = (_MARGIN + depth * _COLUMN, y)
        return y

    for root in sorted(beside, key=lambda node: not subgraph.nodes[node].linked):
        if root not in children:
            children[root], queue = [], [root]
            for node in queue:
                for other in beside[node]:
                    if other not in children:
                        children[node].append(other)
                        children[other] = []
                        queue.append(other)
            place(root, 0)
    return places
