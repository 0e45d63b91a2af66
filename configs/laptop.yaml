# Minutes on a CPU, for data with about five passages a question.
model: google/flan-t5-small
max_steps: 600
micro_batch_tokens: 4096
patience: 2
