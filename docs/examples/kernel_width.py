"""Tune a kernel's width by gradient descent through scikit-learn's `rbf_kernel` and `Ridge`, and plot the fit."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel

import arrayx as ax

ax.enable_dispatch()

DEVICE = "xla"
rng = np.random.default_rng(0)


def sample(count):
    x = rng.uniform(-3, 3, (count, 1))
    y = np.sin(3 * x[:, 0]) * np.exp(-0.1 * x[:, 0] ** 2) + rng.normal(0, 0.1, count)
    return ax.asarray(x, device=DEVICE), ax.asarray(y, device=DEVICE)


(x_train, y_train), (x_valid, y_valid) = sample(80), sample(80)
centres = ax.linspace(-3, 3, 20, device=DEVICE)[:, None]


def predict(width, x):
    """Fit on the training set with this width, and predict at `x`."""

    def features(points):
        # scikit-learn wants a plain number for gamma, so the width scales the data instead.
        return rbf_kernel(points / width, centres / width, gamma=0.5)

    return Ridge(alpha=0.1, solver="svd").fit(features(x_train), y_train).predict(features(x))


def validation_error(log_width):
    return ax.mean((predict(ax.exp(log_width), x_valid) - y_valid) ** 2)


log_width = start = ax.asarray(0.3, device=DEVICE)
for step in range(31):
    error, slope = ax.value_and_grad(validation_error)(log_width)
    if step % 5 == 0:
        print(f"step {step:2}: width {ax.exp(log_width):.3f}, validation error {error:.4f}")
    log_width = log_width - slope

figure = Figure(figsize=(7, 4), layout="tight")
axes = figure.subplots()
axes.plot(x_train.numpy(), y_train.numpy(), ".", color="gray", label="training data")
grid = ax.linspace(-3, 3, 300, device=DEVICE)[:, None]
for name, width in [("initial", ax.exp(start)), ("tuned", ax.exp(log_width))]:
    axes.plot(grid.numpy(), predict(width, grid).numpy(), label=f"{name} width {width:.2f}")
axes.legend()
figure.savefig("kernel_width.png")
print("wrote kernel_width.png")
