"""Second derivatives where a length is zero are right, or refused."""

import numpy as np
import pytest

import arrayx as ax
from tests.helpers import close

SQUARES = {
    "norm": lambda x: ax.linalg.vector_norm(x) ** 2,
    "abs": lambda x: (abs(x) ** 2).sum(),
    "hypot": lambda x: -2 * ax.cos(ax.hypot(x[0], x[1])),
}
SECOND = {
    "hessian": lambda f, x: ax.hessian(f)(x)[0],
    "forward": lambda f, x: ax.jvp(ax.grad(f), (x,), (ax.eye(2)[0],))[1],
    "compiled": lambda f, x: ax.hessian(ax.compile(f, pure=True))(x)[0],
    "inside compile": lambda f, x: ax.compile(ax.hessian(f), pure=True)(x)[0],
}


@pytest.mark.parametrize("how", SECOND)
@pytest.mark.parametrize("name", SQUARES)
def test_a_smooth_function_of_a_length_does_not_get_a_second_derivative_of_zero(name, how, device):
    close(SECOND[how](SQUARES[name], ax.full(2, 1e-7, device=device)), [2, 0], atol=1e-6)
    with pytest.raises(ValueError, match=f"{name}.*second derivative"):
        SECOND[how](SQUARES[name], ax.zeros(2, device=device)).tolist()


def test_the_distance_of_a_point_from_itself_is_no_obstacle(device):
    def energy(x):
        return (ax.linalg.vector_norm(x[:, None] - x, axis=-1) ** 2).sum()

    found = ax.hessian(energy)(ax.asarray([[0.0], [1.0], [3.0]], device=device))
    close(found.reshape(3, 3), 12 * np.eye(3) - 4)
