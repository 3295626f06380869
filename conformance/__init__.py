"""Run other projects' test suites on arrayx: see ``python -m conformance --help``."""
