"""An accelerator's pending graph: operations record a graph, which runs when a value is read."""
