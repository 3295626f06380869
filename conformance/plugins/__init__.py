"""Pytest plugins, loaded into the process that runs a suite and never into the runner."""
