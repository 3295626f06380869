"""The heart of the engine: array state, modes, the tape and dispatch."""
