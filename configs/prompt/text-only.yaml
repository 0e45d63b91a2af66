# For `evaluate`, with no training: the question and the graph as text.
reader: prompt
graph: text
