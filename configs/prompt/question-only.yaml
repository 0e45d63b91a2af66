# For `evaluate`, with no training: the question alone.
reader: prompt
graph: none
