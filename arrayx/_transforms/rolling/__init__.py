"""Turning the recorded iterations of Python loops into scans."""
