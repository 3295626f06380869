"""Random programs of views, writes and reads, compared with NumPy: `python -m tests.fuzz --help`."""
