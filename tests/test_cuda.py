"""CUDA works or says what to install, and float32 products keep their precision."""

import pytest

import arrayx as ax


def test_cuda_works_or_says_what_to_install():
    if ax.cuda.is_available():
        x = ax.ones(1 << 20).cuda() + 1
        ax.cuda.synchronize()
        assert x.is_cuda and ax.cuda.max_memory_allocated() >= ax.cuda.memory_allocated() >= 8 << 20
        assert ax.cuda.mem_get_info()[0] < ax.cuda.mem_get_info()[1]
    else:
        assert ax.cuda.device_count() == 0
        for call in (ax.ones(2).cuda, ax.cuda.memory_allocated):
            with pytest.raises(RuntimeError, match=r"there are: cpu.*pip install 'jax\[cuda13\]'"):
                call()


def test_float32_products_are_full_precision_until_the_user_opts_out(compiled, monkeypatch):
    x = ax.ones((2, 2), dtype=ax.float32, device=compiled)
    monkeypatch.setattr(type(x.device), "_platform", "gpu")  # the host has only one precision
    assert "precision = [HIGHEST, HIGHEST]" in ax.xla.explain(x @ x)
    ax.set_float32_matmul_precision("high")
    try:
        assert "precision = [HIGH, HIGH]" in ax.xla.explain(x @ x)
        assert ax.get_float32_matmul_precision() == "high"
    finally:
        ax.set_float32_matmul_precision("highest")
