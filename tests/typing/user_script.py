"""A user's script, for strict mypy. Each line with an `ignore` comment is a mistake that it has to find."""

from typing import assert_type

import arrayx as ax


class Model(ax.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = ax.nn.Linear(3, 2)

    def forward(self, x: ax.Array) -> ax.Array:
        return ax.nn.functional.relu(self.layer(x))


@ax.compile(pure=True)
def norm(x: ax.Array) -> ax.Array:
    return ax.linalg.vector_norm(x, axis=-1)


def right() -> float:
    x = ax.ones((4, 3), dtype=ax.float32, device="xla", requires_grad=True)
    y = 2 * x[1:, None].exp().sum(axis=0) - ax.special.erf(x).mean()
    assert_type(y, ax.Array)
    assert_type(y.detach().clone().add_(1).view(-1).shape, tuple[int, ...])
    assert_type(norm(x > 0), ax.Array)
    model = Model().to("xla")
    optimizer = ax.optim.Adam(model.parameters(), lr=0.1)
    loss = ax.nn.functional.mse_loss(model(x), ax.zeros(4, 2))
    loss.backward()
    optimizer.step()
    with ax.no_grad():
        return float(ax.fft.rfft(ax.concat([x, x])).abs().max())


def wrong(x: ax.Array) -> None:
    ax.exp("one")  # type: ignore[arg-type]
    ax.sum(x, axes=0)  # type: ignore[call-arg]
    x.add_()  # type: ignore[call-arg]
    x.no_such_method()  # type: ignore[attr-defined]
    x + "one"  # type: ignore[operator]
    ax.no_such_function(x)  # type: ignore[attr-defined]
    ax.nn.Linear("3", 2)  # type: ignore[arg-type]
    norm(x, x)  # type: ignore[call-arg]
