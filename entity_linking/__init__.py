"""Text to entities: names, mentions, candidates and their ranking. It knows a graph only by a protocol."""
