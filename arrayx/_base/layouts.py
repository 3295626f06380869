"""The ways in which elements are stored."""

from __future__ import annotations


class Layout:
    """How an array stores its elements: `strided` or `sparse_coo`."""

    __module__ = "arrayx"

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return f"arrayx.{self.name}"

    def __reduce__(self) -> str:
        return self.name


strided = Layout("strided")
sparse_coo = Layout("sparse_coo")


class Sparse:
    """The base of sparse arrays, by which the functions for dense ones know them."""

    __slots__ = ()


def needs_dense(op: str) -> TypeError:
    return TypeError(f"{op}: this is not supported for a sparse array; call .to_dense() first")
