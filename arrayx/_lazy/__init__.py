"""The lazy device: operations record a graph, which runs when a value is read."""
