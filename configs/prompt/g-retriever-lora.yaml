# G-Retriever with LoRA: a graph token, the graph as text, and a rank-8 update to the language model.
reader: prompt
graph: both
graph_encoder: transformer
graph_layers: 4
tuning: lora
