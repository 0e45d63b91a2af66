def looks_like_conceptnet(graph):
    return "AtLocation" in graph.relation_labels
