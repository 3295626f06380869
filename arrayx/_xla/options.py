"""How XLA and JAX are set up for arrayx's programs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, NamedTuple, TypeVar

from arrayx._base.devices import Device
from arrayx._base.dtypes import DType
from arrayx._base.settings import Options
from arrayx._xla.runtime import load_jax

T = TypeVar("T")

# Every option that differs from XLA's default. docs/performance.md has what each is worth.
COMPILER_OPTIONS: dict[str, Any] = {
    # Half-precision intermediates round as they do one operation at a time.
    "xla_allow_excess_precision": False,
}
# On the host, reductions are left as `reduction_lowerings` shapes them. XLA would otherwise split them, which
# stores their operand, or hand them to a library that is slow wherever an operand is broadcast.
HOST_OPTIONS = {
    **COMPILER_OPTIONS,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
    # The default order keeps more temporaries alive, and their pages are fresh in every run.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_experimental_ynn_fusion_type": (
        "LIBRARY_FUSION_TYPE_INDIVIDUAL_CONVOLUTION,LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"
    ),
}
DETERMINISTIC_OPTIONS = {**COMPILER_OPTIONS, "xla_gpu_deterministic_ops": True}


@cache
def can_keep_subnormals() -> bool:
    """Whether XLA can be told not to treat them as zero on the host. Before JAX 0.12, it always does."""
    return "jax_cpu_flush_subnormals" in load_jax().config.values


def options_for(device: Device, has_foreign_code: bool = False) -> dict[str, Any]:
    options = _options_for(device, has_foreign_code)
    return (
        {**options, "xla_cpu_ftz": False} if device._platform == "cpu" and can_keep_subnormals() else options
    )


def _options_for(device: Device, has_foreign_code: bool) -> dict[str, Any]:
    if device._platform == "gpu" and Options.deterministic:
        return DETERMINISTIC_OPTIONS
    if has_foreign_code:  # JAX's own sums are accurate only if XLA splits them
        return COMPILER_OPTIONS
    return HOST_OPTIONS if not device._is_split and device._platform == "cpu" else COMPILER_OPTIONS


# JAX's settings as arrayx needs them, whatever the user has chosen for their own code: to run a program or move its
# data, and also to make one.
_TO_RUN = {
    "enable_x64": True,
    "transfer_guard_host_to_device": "allow",
    "transfer_guard_device_to_device": "allow",
    "transfer_guard_device_to_host": "allow",
    "no_execution": False,
    "debug_nans": False,
    "debug_infs": False,
}
_TO_LOWER = {
    **_TO_RUN,
    "numpy_rank_promotion": "allow",
    "numpy_dtype_promotion": "standard",
    "default_matmul_precision": None,
    "default_device": None,
    "allow_f16_reductions": True,
    "jax2tf_associative_scan_reductions": False,
    "check_tracer_leaks": False,
    "disable_jit": False,
    "no_tracing": False,
}


class for_running:
    """JAX as running a program needs it. This is on every launch's path, so it touches only what differs."""

    __slots__ = ("_entered",)

    def __enter__(self) -> None:
        self._entered = [
            state(value) for state, value in _running_states() if state.value not in (value, None)
        ]
        if (jax := load_jax()).config.jax_disable_jit:
            self._entered.append(jax.disable_jit(False))
        for block in self._entered:
            block.__enter__()

    def __exit__(self, *exception: object) -> None:
        for block in self._entered:
            block.__exit__(None, None, None)


@cache
def _running_states() -> list[tuple[Any, object]]:
    return [(getattr(load_jax(), name), value) for name, value in _TO_RUN.items()]


@contextmanager
def scoped_configuration() -> Iterator[None]:
    """JAX as the lowerings need it."""
    with ExitStack() as stack:
        for name, value in _TO_LOWER.items():
            stack.enter_context(getattr(load_jax(), name)(value))
        yield


def configured(work: Callable[[], T]) -> T:
    """`work()` in `scoped_configuration`, and outside the user's mesh. Inside `jit`, only another thread is."""
    if load_jax().sharding.get_abstract_mesh().empty:
        with scoped_configuration():
            return work()
    from concurrent.futures import ThreadPoolExecutor  # with `logging`, which slows every import

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(lambda: configured(work)).result()


class Configuration(NamedTuple):
    """What a user's JAX function has to see when it is traced, though that happens inside a lowering."""

    x64: bool = True
    rank_promotion: str = "allow"
    dtype_promotion: str = "standard"
    matmul_precision: str | None = None

    @staticmethod
    def current() -> Configuration:
        config = load_jax().config
        return Configuration(
            config.jax_enable_x64,
            config.jax_numpy_rank_promotion,
            config.jax_numpy_dtype_promotion,
            config.jax_default_matmul_precision,
        )

    @contextmanager
    def applied(self) -> Iterator[None]:
        jax = load_jax()
        with (
            jax.enable_x64(self.x64),
            jax.numpy_rank_promotion(self.rank_promotion),
            jax.numpy_dtype_promotion(self.dtype_promotion),
            jax.default_matmul_precision(self.matmul_precision),
        ):
            yield

    def has(self, dtype: DType) -> bool:
        """Whether JAX leaves values of this dtype as they are."""
        return self.x64 or dtype.itemsize < (16 if dtype.kind == "c" else 8)
