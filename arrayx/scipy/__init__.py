"""SciPy's modules, with gradients through its solvers, filters, splines and distributions.

SciPy computes every value, and nothing of it is patched. A name without a rule is SciPy's own: it takes arrays as under
`enable_dispatch`, and refuses to lose a gradient.
"""

from typing import Any as _Any

from arrayx._base.stable_names import publish as _publish
from arrayx.scipy import _mirrors, _rules

__all__ = """cluster constants datasets differentiate fft fftpack integrate interpolate io linalg ndimage optimize
    signal sparse spatial special stats""".split()  # noqa: SIM905

_mirrors.install()
_publish(__name__, _rules.rebuilt)


def __getattr__(name: str) -> _Any:
    return _mirrors.member("scipy", name)


def __dir__() -> list[str]:
    return __all__
