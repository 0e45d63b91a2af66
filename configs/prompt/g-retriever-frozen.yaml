# G-Retriever: a graph token and the graph as text, before a frozen language model.
reader: prompt
graph: both
graph_encoder: transformer
graph_layers: 4
tuning: frozen
