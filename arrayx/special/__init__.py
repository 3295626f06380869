"""Special functions under SciPy's names, differentiable and on every device. SciPy calls them for an Array."""

from arrayx.special._functions import *  # noqa: F403
from arrayx.special._functions import __all__ as __all__
