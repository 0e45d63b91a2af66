# G-Retriever with LoRA on ExplaGraphs, sized for minutes on a CPU. Vary it with --graph, --tuning and --model.
reader: prompt
model: google/flan-t5-base
graph_encoder: transformer
graph_layers: 4
dropout: 0.0
batch_size: 8
max_steps: 300
eval_every: 100
