from contextvars import Context

def roomy() -> Context:
    """Like `quiet()`, and in it NumPy's arrays are aligned, and made of pages that were used before."""

def free_kept_blocks() -> None: ...
