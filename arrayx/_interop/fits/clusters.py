"""k-means: each centre is the weighted mean of its members, who do not change with small changes of the data."""

from __future__ import annotations

from typing import Any

import numpy as np

from arrayx._api.extensions.torch_scatters import index_add
from arrayx._core.array import Array
from arrayx._implicit.attached import agrees, beside, refusing, with_value
from arrayx._implicit.formulas import floating
from arrayx._implicit.rule import UNCONVERGED
from arrayx._interop.fits.kernels import root_of, squared_distances
from arrayx._interop.fits.linear import labels_of
from arrayx._interop.fits.metrics import weights_for


class _KMeans:
    predict = staticmethod(labels_of)

    @staticmethod
    def fit(model: Any, proxy: Any, X: Array, sample_weight: Any) -> dict[str, Any]:
        w, labels, own = (
            weights_for(X, sample_weight)[:, None],
            beside(proxy.labels_.astype(np.intp), X),
            proxy.cluster_centers_,
        )
        total, mass = (
            index_add(beside(np.zeros((len(own), part.shape[1]), part.dtype), X), 0, labels, part)
            for part in (w * X, w)
        )
        # It stops when the centres move by less than `tol`, so a few samples may still change sides.
        origin = own.mean(0) - own.std() * (len(own) == 1)
        if agrees(own - origin, total / mass - origin, 0.05 if proxy.n_iter_ < proxy.max_iter else 1e-6):
            centres = with_value(own, total / mass)
        else:
            centres = refusing(
                own, [total], f"KMeans.fit: {UNCONVERGED}; allow more iterations, or tighten `tol`"
            )
        return {"cluster_centers_": centres, "inertia_": (w * (X - centres[labels]) ** 2).sum()}

    @staticmethod
    def transform(model: Any, X: Array) -> Array:
        return root_of(squared_distances(X, floating(model.cluster_centers_, X)))

    @staticmethod
    def score(model: Any, X: Array, y: Any, sample_weight: Any) -> Any:
        return -weights_for(X, sample_weight) @ squared_distances(
            X, floating(model.cluster_centers_, X)
        ).amin(1)


ESTIMATORS: dict[str, Any] = {"KMeans": _KMeans}
