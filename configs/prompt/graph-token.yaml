# GraphToken: a graph token alone, before a frozen language model.
reader: prompt
graph: tokens
graph_encoder: transformer
graph_layers: 4
tuning: frozen
