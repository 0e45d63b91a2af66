# Plain prompt tuning: ten learned tokens and the graph as text, before a frozen language model.
reader: prompt
graph: text
prompt_tokens: 10
tuning: frozen
learning_rate: 0.03
