"""Linear algebra with PyTorch's arguments."""

import arrayx as _ax
from arrayx.torch import _linalg, _names

_ALIKE = _names.taken(
    _ax.linalg, "cholesky cross det eig eigvals inv matmul matrix_power slogdet svdvals vecdot"
)

_names.publish(
    __name__,
    {
        **_names.functions(__name__, {**_ALIKE, **_names.defined_in(_linalg), "matrix_exp": _ax.linalg.expm}),
        "LinAlgError": _ax.linalg.LinAlgError,
    },
)
