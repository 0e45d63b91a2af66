"""Why a query may have fewer answers than its author expects."""

from fid_kg.query.edges import Edges
from fid_kg.query.names import Names
from fid_kg.query.terms import spell
from fid_kg.query.tree import Anchor, Compare, Project, Query

_MOST_NOTES = 5


def notes_on(query: Query, names: Names, *, is_empty: bool) -> list[str]:
    graph, notes = names.graph, []
    for node in {id(node): node for node in query.walk()}.values():
        if isinstance(node, Compare) and node.relation is not None and node.operator != "=":
            notes += graph.comparison_notes(node.operator, node.value, node.relation)
        elif isinstance(node, Project):
            relation = graph.relation_labels[node.relation]
            entity = node.source.entity if isinstance(node.source, Anchor) else None
            if graph.protects_relation(node.relation):
                notes.append(f"The index's privacy policy hides {relation!r}.")
            elif entity is not None and graph.is_protected([entity], node.slot)[0]:
                notes.append(f"The index's privacy policy hides {relation!r} for {graph.label(entity)!r}.")
            elif entity is not None and is_empty:
                notes += _dead_end(entity, node.slot, names)
    return list(dict.fromkeys(notes))[:_MOST_NOTES]


def _dead_end(entity: int, slot: int, names: Names) -> list[str]:
    graph, edges = names.graph, Edges(names.graph)
    if len(edges.targets(entity, slot)):
        return []
    name, relation = spell(graph.entity_id(entity)), graph.relation_labels[slot // 2]
    if len(edges.targets(entity, slot ^ 1)):
        end = "head" if slot % 2 else "tail"
        return [f"{name} is only the {end} of {relation!r} facts: swap the pattern's ends."]
    others = [each for each in names.namesakes(entity) if len(edges.targets(each, slot))]
    instead = f", but {spell(graph.entity_id(others[0]))} has" if others else ""
    return [f"{name} has no {relation!r} fact{instead}."]
