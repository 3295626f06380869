"""Gradients through scikit-learn's fits and metrics. It is loaded when a tracked array first meets one."""
