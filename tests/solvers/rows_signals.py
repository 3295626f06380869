"""`interpolate`, `spatial.distance`, `signal` and `ndimage`."""

import numpy as np
import scipy.signal

from tests.solvers.checking import Table, distance, interpolate, ndimage, normal, put, signal, xp

TABLE = Table()
add = TABLE.add
X = np.array([0.0, 0.4, 0.9, 1.2, 1.8, 2.1, 2.9])
Y, ASKED = np.sin(2 * X) + 0.3 * X, np.array([0.1, 1.0, 2.6])
ALL = np.r_[X, Y, ASKED]  # the points, the values and the points asked


def curve(name, make, use=lambda s, q: s(q), **options):
    add(name, ALL, lambda p: use(make(p[:7], p[7:14]), p[14:]), **options)


def closed(y):
    return xp.concat([y[:-1], y[:1]])


for ends in ("not-a-knot", "natural", "clamped", ((1, 0.5), "not-a-knot")):
    curve(f"CubicSpline {ends}", lambda x, y, e=ends: interpolate.CubicSpline(x, y, bc_type=e))
curve("CubicSpline by its ends", lambda x, y: interpolate.CubicSpline(x, y, bc_type=((2, y[0]), (1, y[1]))))
curve(
    "CubicSpline periodic",
    lambda x, y: interpolate.CubicSpline(x, closed(y), bc_type="periodic"),
    lambda s, q: (s(3 * q), s.integrate(q[0], 3 * q[2])),
)
for n in (2, 3, 4):
    curve(f"CubicSpline of {n}", lambda x, y, n=n: interpolate.CubicSpline(x[:n], y[:n]))
curve(
    "CubicSpline's calculus",
    lambda x, y: interpolate.CubicSpline(x, y),
    lambda s, q: (s(q, 2), s.derivative()(q), s.antiderivative(2)(q), s.integrate(q[0], q[2]), s.c),
)
curve(
    "CubicSpline along an axis",
    lambda x, y: interpolate.CubicSpline(x, xp.stack([y, y * y]), axis=1),
    lambda s, q: s(q[:, None] * np.ones(2)),
)
add("CubicSpline of constants", ASKED, lambda q: interpolate.CubicSpline(X, Y)(q))
curve("Pchip", lambda x, y: interpolate.PchipInterpolator(x, y))
curve("pchip_interpolate", lambda x, y: lambda q: interpolate.pchip_interpolate(x, y, q, 1))
for method in ("akima", "makima"):
    curve(method, lambda x, y, m=method: interpolate.Akima1DInterpolator(x, y, method=m))
curve("CubicHermiteSpline", lambda x, y: interpolate.CubicHermiteSpline(x, y, y * y))
curve("PPoly", lambda x, y: interpolate.PPoly(y[:6].reshape(3, 2), x[::3]))
curve("BSpline", lambda x, y: interpolate.BSpline(x, y[:4], 2))
add("BSpline of constants", ASKED, lambda q: interpolate.make_interp_spline(X, Y).derivative()(q))
for k in (1, 2, 3, 5):
    curve(
        f"make_interp_spline {k}",
        lambda x, y, k=k: interpolate.make_interp_spline(x, y, k),
        lambda s, q: (s(q), s.c, s.integrate(q[0], q[1])),
    )
curve("make_interp_spline natural", lambda x, y: interpolate.make_interp_spline(x, y, bc_type="natural"))
curve(
    "make_interp_spline periodic",
    lambda x, y: interpolate.make_interp_spline(x, closed(y), bc_type="periodic"),
)
curve(
    "make_lsq_spline",
    lambda x, y: interpolate.make_lsq_spline(x, y, np.r_[[-1.0] * 3, 1.5, [4.0] * 3], 2, w=2 + y),
)
curve("make_smoothing_spline", lambda x, y: interpolate.make_smoothing_spline(x, y, 2 + y, x[1] / 4))
for kind in ("linear", "nearest", "previous", "zero", "slinear", "quadratic", "cubic"):
    curve(f"interp1d {kind}", lambda x, y, k=kind: interpolate.interp1d(x[::-1], y, k))
curve(
    "interp1d filled",
    lambda x, y: interpolate.interp1d(x, y, bounds_error=False, fill_value=(y[0], y[1])),
    lambda s, q: s(2 * q - 1),
)
curve(
    "interp1d extrapolated",
    lambda x, y: interpolate.interp1d(x, y, fill_value="extrapolate"),
    lambda s, q: s(2 * q - 1),
)
curve(
    "InterpolatedUnivariateSpline",
    lambda x, y: interpolate.InterpolatedUnivariateSpline(x, y, ext=3),
    lambda s, q: (s(2 * q), s.integral(q[0], q[2])),
)
curve("splev", lambda x, y: interpolate.splrep(x, y, s=0), lambda tck, q: interpolate.splev(q, tck, 1))

GRID = np.r_[X, normal(42), 0.3, 1.3, 2.2, 0.7]


def grid(name, use, **options):
    add(name, GRID, lambda p: use((p[:7], X[:6]), p[7:49].reshape(7, 6), p[49:].reshape(2, 2)), **options)


for method in ("linear", "nearest"):
    grid(f"grid {method}", lambda g, v, q, m=method: interpolate.RegularGridInterpolator(g, v, m)(q))
    grid(f"interpn {method}", lambda g, v, q, m=method: interpolate.interpn(g, v, (q[0], q[1, 1]), m))
grid(
    "grid cubic",
    lambda g, v, q: interpolate.RegularGridInterpolator(g, v, "cubic")(q),
    step=1e-2,
    tolerance=3e-3,
)
grid(
    "grid of vectors",
    lambda g, v, q: interpolate.RegularGridInterpolator(
        (g[0][::-1],), v, bounds_error=False, fill_value=v[0, 0]
    )(2 * q[..., None]),
)
grid(
    "RectBivariateSpline",
    lambda g, v, q: (s := interpolate.RectBivariateSpline(*g, v, ky=2)).ev(*q.T, dx=1) + s(q[0], q[0]),
)

POINTS, WEIGHTS = abs(normal(7, 3)) + 0.1, np.array([0.5, 1.0, 2.0])
for (
    metric
) in """euclidean sqeuclidean seuclidean mahalanobis cityblock chebyshev minkowski cosine correlation canberra
        braycurtis jensenshannon""".split():  # noqa: SIM905
    add(
        f"distances {metric}",
        POINTS,
        lambda x, m=metric: (distance.cdist(x[:3], x[3:], m), distance.pdist(x, m)),
    )
for metric in ("euclidean", "cityblock", "cosine", "correlation"):
    add(
        f"weighted {metric}",
        POINTS,
        lambda x, m=metric: (getattr(distance, m)(x[0], x[1], w=x[2]), distance.pdist(x, m, w=x[2])),
    )
add("minkowski by p", POINTS, lambda x: distance.cdist(x, x, "minkowski", p=2 + x[0, 0]))
add("squareform", POINTS, lambda x: distance.squareform(distance.squareform(distance.pdist(x)) ** 2))

SIGNAL, SOS = normal(2, 30), scipy.signal.butter(4, 0.3, output="sos")
FILTER = np.r_[0.3, 0.2, 0.1, 1.3, -0.5, 0.1, SIGNAL.ravel()]


def filtered(name, use):
    add(name, FILTER, lambda p: use(p[:3], p[3:6], p[6:].reshape(2, 30)))


def sections(b, a):
    return xp.stack([xp.concat([b, a / a[0]]), put(SOS[1])])


filtered(
    "lfilter",
    lambda b, a, x: (
        signal.lfilter(b, a, x),
        signal.lfilter(b, 2.0, x.T, axis=0),
        signal.lfilter(b[:1], a, x[0]),
    ),
)
filtered("lfilter with a state", lambda b, a, x: signal.lfilter(b, a, x, zi=x[:, :2]))
filtered("lfilter complex", lambda b, a, x: signal.lfilter(b * (1 + 1j), a + 0.1j, x[0] + 1j * x[1]))
filtered("sosfilt", lambda b, a, x: signal.sosfilt(sections(b, a), x.T, 0, x[:, :4].reshape(2, 2, 2)))
filtered("sosfiltfilt", lambda b, a, x: signal.sosfiltfilt(sections(b, a), x))
for padding in ("odd", "even", "constant", None):
    filtered(f"filtfilt {padding}", lambda b, a, x, k=padding: signal.filtfilt(b, a, x.T, 0, k))
for mode in ("full", "same", "valid"):
    for name in ("convolve", "correlate", "fftconvolve"):
        filtered(
            f"{name} {mode}",
            lambda b, a, x, n=name, m=mode: (
                getattr(signal, n)(x[0], x[1, :4], m),
                getattr(signal, n)(x[:, :3], x, m),
            ),
        )
    for boundary in ("fill", "wrap", "symm"):
        filtered(
            f"2d {mode} {boundary}",
            lambda b, a, x, m=mode, k=boundary: [
                f(x.reshape(6, 10), x[:, :3], m, k) for f in (signal.convolve2d, signal.correlate2d)
            ],
        )
filtered("fftconvolve along axes", lambda b, a, x: signal.fftconvolve(x, b[None], "same", axes=1))
for mode in ("interp", "mirror", "constant", "nearest", "wrap"):
    filtered(
        f"savgol {mode}",
        lambda b, a, x, m=mode: [signal.savgol_filter(x, n, 2, 1, a[0], mode=m) for n in (5, 6)],
    )
filtered("detrend", lambda b, a, x: signal.detrend(x, bp=[10]))
filtered("upfirdn", lambda b, a, x: signal.upfirdn(b, x, 3, 2))
filtered(
    "resample_poly", lambda b, a, x: (signal.resample_poly(x, 3, 2, axis=1), signal.resample_poly(x[0], 1, 4))
)
for kind in ("iir", "fir"):
    filtered(
        f"decimate {kind}",
        lambda b, a, x, k=kind: [signal.decimate(x, 3, ftype=k, zero_phase=z) for z in (True, False)],
    )

IMAGE = normal(5, 6)
for mode in ("reflect", "constant", "nearest", "mirror", "wrap"):
    add(
        f"correlate {mode} image",
        IMAGE,
        lambda x, m=mode: [
            f(x, x[:2, :3], mode=m, cval=x[0, 0], origin=(0, 1))
            for f in (ndimage.correlate, ndimage.convolve)
        ],
    )
    add(
        f"gaussian_filter {mode}",
        IMAGE,
        lambda x, m=mode: ndimage.gaussian_filter(x, (1.7, 0.6), (1, 2), mode=m),
    )
add("gaussian_filter by sigma", 0.8, lambda s: ndimage.gaussian_filter(put(IMAGE), s, (0, 1)))
add(
    "filters along an axis",
    IMAGE,
    lambda x: (
        ndimage.convolve1d(x, x[0, :4], 0),
        ndimage.correlate1d(x, [1, 2], origin=-1),
        ndimage.gaussian_filter1d(x, 1, radius=2),
    ),
)
add(
    "uniform_filter",
    IMAGE,
    lambda x: (ndimage.uniform_filter(x, (2, 3)), ndimage.uniform_filter1d(x, 4, 0, origin=1)),
)
add(
    "edges",
    IMAGE,
    lambda x: (ndimage.sobel(x), ndimage.prewitt(x, 0, mode="constant", cval=1), ndimage.laplace(x)),
)
add(
    "gaussian derivatives",
    IMAGE,
    lambda x: (ndimage.gaussian_laplace(x, 0.8), ndimage.gaussian_gradient_magnitude(x, 0.8)),
    1e-5,
)
PLACES = np.array([[0.4, 2.7, 3.8, -0.7, 5.3, -6.2], [0.3, 1.6, 4.8, 2.2, 6.4, 13.3]])
for mode in ("constant", "grid-constant", "nearest", "mirror", "reflect", "wrap", "grid-wrap"):
    add(
        f"map_coordinates {mode}",
        np.r_[IMAGE.ravel(), PLACES.ravel()],
        lambda p, m=mode: [
            ndimage.map_coordinates(p[:30].reshape(5, 6), p[30:].reshape(2, 6), order=k, mode=m, cval=p[0])
            for k in range(6)
        ],
    )
    add(f"spline_filter {mode}", normal(70), lambda x, m=mode: ndimage.spline_filter(x, 4, mode=m))
add("shift", IMAGE, lambda x: ndimage.shift(x, x[0, :2], mode="nearest"))
add(
    "zoom",
    IMAGE,
    lambda x: (ndimage.zoom(x, 1.5), ndimage.zoom(x, (2, 0.5), order=1, mode="reflect", grid_mode=True)),
)
add(
    "affine_transform",
    IMAGE,
    lambda x: ndimage.affine_transform(x, x[:2, :2], x[2, :2], (3, 4), mode="mirror"),
)
add("rotate", IMAGE, lambda x: ndimage.rotate(x, 20 + x[0, 0]))
