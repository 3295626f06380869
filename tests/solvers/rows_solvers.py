"""`optimize` and `integrate`."""

import math

import numpy as np

from tests.solvers.checking import Table, elementwise, integrate, normal, optimize, put, xp

TABLE = Table()
add, at = TABLE.add, TABLE.at
SQUARE = np.array([[2.0, 0.4, -0.3], [0.1, 1.5, 0.6], [-0.5, 0.2, 3.0]])
POSITIVE = SQUARE @ SQUARE.T
B = [1.0, -2.0, 0.5]
TIMES = np.linspace(0, 2, 9)
DECAY = 2 * np.exp(-1.3 * TIMES) + 0.1 * np.cos(9 * TIMES)
TIGHT = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}
ROUGH = {"step": 2e-2, "tolerance": 2e-4}  # for solvers that reach about eight digits


def bowl(w, b):
    return w @ (POSITIVE @ w) / 2 + xp.sum(w**4) / 4 - b @ w


def slope(w, b):
    return POSITIVE @ w + w**3 - b


def least(b, fun=bowl, **options):
    found = optimize.minimize(fun, np.zeros(3), args=(b,), **{"tol": 1e-13} | options)
    return found.x, found.fun


for method in (None, "CG", "L-BFGS-B", "SLSQP", "Nelder-Mead", "Powell"):
    add(f"minimize {method}", B, lambda b, m=method: least(b, method=m), **ROUGH)
add("minimize jac=True", B, lambda b: least(b, lambda w, b: (bowl(w, b), slope(w, b)), jac=True), **ROUGH)
add(
    "minimize trust-exact",
    B,
    lambda b: least(b, method="trust-exact", jac=slope, hess=lambda w, b: POSITIVE + 3 * np.diag(w**2)),
    **ROUGH,
)
add(
    "minimize closure",
    B,
    lambda b: optimize.minimize(lambda w: bowl(w, b), np.zeros(3), tol=1e-13).x,
    **ROUGH,
)
add(
    "minimize with NumPy's functions",
    B,
    lambda b: least(b, lambda w, b: np.sum(np.cosh(w - b) + w**2)),
    **ROUGH,
)
for method in ("L-BFGS-B", "SLSQP", "TNC"):
    add(
        f"minimize bounded {method}",
        [*B, -0.4],
        lambda p, m=method: least(p[:3], jac=slope, method=m, bounds=[(None, 5), (p[3], None), (-3, 3)]),
        **ROUGH,
    )
add(
    "minimize Bounds", [*B, -0.4], lambda p: least(p[:3], jac=slope, bounds=optimize.Bounds(p[3], 4)), **ROUGH
)
add(
    "minimize all on bounds",
    [0.1, 0.2, 0.3],
    lambda p: least(put([9.0] * 3), bounds=[(-1, v) for v in p]),
    **ROUGH,
)


@at([*B, 0.3, 0.5], **ROUGH)
def minimize_with_constraints(p):
    given = [
        {"type": "eq", "fun": lambda w, total: w.sum() - total, "args": (p[3],)},
        {"type": "ineq", "fun": lambda w: p[4] - w @ w},
        {"type": "ineq", "fun": lambda w: w + 5},
    ]
    return least(p[:3], jac=slope, constraints=given)


@at([*B, 0.3], step=2e-2, tolerance=2e-3, order=1)
def minimize_by_interior_points(p):
    given = (
        optimize.LinearConstraint(np.ones(3), p[3], 4),
        optimize.NonlinearConstraint(lambda w: w @ w, 0, 9),
    )
    bounds = optimize.Bounds(-0.5, 3)
    return least(p[:3], jac=slope, method="trust-constr", constraints=given, bounds=bounds, tol=1e-11)


add(
    "minimize_scalar",
    1.5,
    lambda a: optimize.minimize_scalar(lambda t: xp.cosh(t - a) + t * t, tol=1e-12).x,
    **ROUGH,
)


@at([1.5, 0.2], step=2e-2, tolerance=1e-3)
def minimize_scalar_on_its_bound(p):
    found = optimize.minimize_scalar(lambda t, a: (t - a) ** 2, bounds=(-1, p[1]), args=(p[0],))
    return found.x, found.fun


for method in ("hybr", "lm", "df-sane"):
    add(
        f"root {method}",
        B,
        lambda b, m=method: optimize.root(slope, np.zeros(3), (b,), m, tol=1e-13).x,
        step=1e-3,
    )
add("fsolve", SQUARE, lambda A: optimize.fsolve(lambda w: A @ w + w**3 - 1, put(np.zeros(3)), xtol=1e-12))
add(
    "fsolve of a list",
    2.0,
    lambda a: optimize.fsolve(lambda w: [w[0] ** 2 - a, w[0] * w[1] - 1], [1, 1], xtol=1e-12),
)
add("fsolve full_output", B, lambda b: optimize.fsolve(slope, [0, 0, 0], b, full_output=True, xtol=1e-12)[0])
add("root that is its start", 4.0, lambda a: optimize.root(lambda t: t * t - a, [2.0], tol=1e-13).x)


def cubic(t, a):
    return t**3 + t - a


for name in ("brentq", "brenth", "bisect", "ridder", "toms748"):
    add(name, 3.0, lambda a, n=name: getattr(optimize, n)(cubic, 0, 3, args=(a,), xtol=1e-14))
add(
    "brentq full_output",
    3.0,
    lambda a: optimize.brentq(lambda t: cubic(t, a), 0, 3, full_output=True)[1].root,
)
add("newton", 3.0, lambda a: optimize.newton(cubic, 1.0, lambda t, a: 3 * t * t + 1, (a,), 1e-13))
add("newton of many", [3.0, 5.0], lambda a: optimize.newton(cubic, np.ones(2), args=(a,), tol=1e-13))
add("root_scalar", 3.0, lambda a: optimize.root_scalar(cubic, (a,), bracket=(0, 3), xtol=1e-14).root)
add(
    "root_scalar fprime=True",
    3.0,
    lambda a: optimize.root_scalar(lambda t: (cubic(t, a), 3 * t * t + 1), x0=1.0, fprime=True).root,
)
add(
    "fixed_point",
    [0.5, 0.9],
    lambda a: optimize.fixed_point(lambda t: a * xp.cos(t[::-1]), [0.5, 0.5], xtol=1e-13, method="iteration"),
)
add(
    "find_root hit exactly",
    [4.0, 3.0],
    lambda a: elementwise.find_root(lambda t, a: t * t - a, (0.0, 4.0), args=(a,)).x,
)
add(
    "find_minimum",
    [4.0, 3.0],
    lambda a: elementwise.find_minimum(lambda t, a: t**3 / 3 - a * t, (0.0, 2.1, 4.0), args=(a,)).x,
    **ROUGH,
)


def decay(t, size, rate):
    return size * xp.exp(-rate * t)


def squares(y, **options):
    found = optimize.least_squares(
        lambda p, t, y: decay(t, *p) - y, [1.0, 1.0], args=(TIMES,), kwargs={"y": y}, **TIGHT | options
    )
    return found.x, found.cost, found.fun


for loss in ("linear", "soft_l1", "huber", "cauchy", "arctan"):
    add(
        f"least_squares {loss}",
        [*DECAY, 0.08],
        lambda p, k=loss: squares(p[:-1], loss=k, f_scale=p[-1]),
        5e-4,
        5e-4,
        1,
    )
add("least_squares lm", DECAY, lambda y: squares(y, method="lm"), **ROUGH)
for method in ("trf", "dogbox"):
    add(
        f"least_squares bounded {method}",
        [*DECAY, 1.1],
        lambda p, m=method: squares(p[:-1], method=m, bounds=(0, [5, p[-1]])),
        **ROUGH,
    )
add(
    "leastsq",
    DECAY,
    lambda y: optimize.leastsq(lambda p: decay(TIMES, *p) - y, [1.0, 1.0], xtol=1e-14, ftol=1e-14)[0],
    **ROUGH,
)
add("curve_fit by x", TIMES, lambda t: optimize.curve_fit(decay, t, DECAY, **TIGHT)[0], **ROUGH)
add(
    "curve_fit by sigma",
    1 + TIMES,
    lambda s: optimize.curve_fit(decay, TIMES, DECAY, sigma=s, **TIGHT)[0],
    **ROUGH,
)
add(
    "curve_fit correlated",
    DECAY,
    lambda y: optimize.curve_fit(decay, TIMES, y, sigma=np.eye(9) + 0.3, **TIGHT)[0],
    **ROUGH,
)
add(
    "curve_fit bounded",
    DECAY,
    lambda y: optimize.curve_fit(decay, TIMES, y, bounds=(0, [5, 1.1]), **TIGHT)[0],
    **ROUGH,
)
add(
    "curve_fit omitting",
    DECAY,
    lambda y: optimize.curve_fit(decay, np.where(TIMES == 1, np.nan, TIMES), y, nan_policy="omit", **TIGHT)[
        0
    ],
    **ROUGH,
)
add("nnls", normal(6, 4), lambda A: optimize.nnls(A, normal(6, 4) @ [1, -1, 2, 0.5]))
add("lsq_linear", normal(6), lambda b: optimize.lsq_linear(normal(6, 4, seed=1), b, (-0.2, 0.2), "bvls").x)

# Integrals

FINE = {"step": 1e-3, "tolerance": 1e-5}
add(
    "quad by limits",
    [0.7, -0.4, 1.5],
    lambda p: integrate.quad(lambda t, a: xp.exp(-a * t * t), p[1], p[2], (p[0],))[0],
)
add("quad backward", 0.7, lambda a: integrate.quad(lambda t: xp.sin(a * t), 2, a)[0])
add(
    "quad to infinity",
    [0.7, 0.2],
    lambda p: integrate.quad(lambda t: xp.exp(-p[0] * t) * t, p[1], np.inf)[0],
    **FINE,
)
add("quad over all", 0.7, lambda a: integrate.quad(lambda t: 1 / (a + t * t), -np.inf, np.inf)[0], **FINE)
add("quad of a pole", 0.6, lambda a: integrate.quad(lambda t: t**-a, 0, 1)[0], **FINE)
add("quad with math", 0.7, lambda a: integrate.quad(lambda t: math.cos(t) * a**t, 0, 1)[0])
add(
    "quad with a fixed jump",
    0.7,
    lambda a: integrate.quad(lambda t: a * a if t < 0.3 else a * t, 0, 1, points=[0.3])[0],
)
add(
    "quad of a moving kink",
    0.7,
    lambda a: integrate.quad(lambda t: abs(t - a), 0, 1, epsabs=1e-13)[0],
    1e-2,
    1e-5,
    1,
)
add(
    "quad of nothing yet",
    0.0,
    lambda a: integrate.quad(lambda t: a * xp.cos(200 * t), 0, 1, limit=500, epsabs=1e-14)[0],
    1e-2,
)
add(
    "quad weighted",
    [0.7, 3.0],
    lambda p: integrate.quad(lambda t: xp.exp(p[0] * t), 0, 2, weight="sin", wvar=p[1])[0],
)
add(
    "quad of a circle",
    1.2,
    lambda r: integrate.quad(lambda t: xp.sqrt(r * r - t * t), 0, r)[0],
    1e-2,
    1e-5,
    1,
)
add(
    "quad that overflows",
    1.2,
    lambda a: integrate.quad(lambda t: t**3 / (xp.exp(a * t) - 1), 0, np.inf)[0],
    **FINE,
)
add(
    "a root of an integral",
    2.0,
    lambda a: optimize.brentq(
        lambda t: integrate.quad(lambda s: xp.exp(-a * s * s), 0, t)[0] - 0.3, 0, 3, xtol=1e-14
    ),
)
add("quad_vec", [0.7, 1.2], lambda p: integrate.quad_vec(lambda t: xp.exp(-p * t), 0, 2)[0])

# Differential equations

EXACT = {"rtol": 1e-9, "atol": 1e-11}
ODE = {"step": 1e-2, "tolerance": 3e-5}


def pendulum(t, u, p):
    return [u[1], -p[0] * xp.sin(u[0]) - p[1] * u[1] + 0.2 * np.cos(t)]


def swing(p, span=(0, 1), **options):
    return integrate.solve_ivp(pendulum, span, p[2:4], args=(p,), **EXACT | options)


P = [2.0, 0.3, 1.0, 0.1]
for method in ("RK45", "DOP853", "Radau", "BDF", "LSODA"):
    add(f"solve_ivp {method}", P, lambda p, m=method: swing(p, method=m, t_eval=[0, 0.37, 1]).y, **ODE)
add("solve_ivp by its span", [*P, 0.1, 1.2], lambda p: swing(p, (p[4], p[5])).y[:, -1], **ODE)
add("solve_ivp by its times", [*P, 0.3, 0.8], lambda p: swing(p, t_eval=p[4:]).y, **ODE)
add("solve_ivp backward", P, lambda p: swing(p, (1, -1), t_eval=[0.5, -1]).y, **ODE)
add("solve_ivp dense", [*P, 0.4], lambda p: swing(p, dense_output=True).sol(p[4]), **ODE)
add("solve_ivp vectorized", P, lambda p: swing(p, vectorized=True).y[:, -1], **ODE)


def last(f, start, end=1, **options):
    return integrate.solve_ivp(f, (0, end), start, **EXACT | options).y[:, -1]


add("solve_ivp closure", SQUARE, lambda A: last(lambda t, u: -A @ xp.tanh(u), B), **ODE)
add("solve_ivp at rest", [0.0, 0.0], lambda u: last(lambda t, u: xp.stack([u[1], -100 * u[0]]), u, 3), **ODE)
add(
    "solve_ivp not forced yet",
    0.0,
    lambda a: last(lambda t, u: a * xp.cos(150 * t) - u, [0.0], atol=1e-13),
    **ODE,
)
add(
    "solve_ivp switched in time",
    0.7,
    lambda a: last(lambda t, u: (a if t < 0.4 else 0) - a * u * u, [1.0], rtol=1e-11),
    **ODE,
)
add(
    "solve_ivp with a kink",
    0.7,
    lambda a: last(lambda t, u: xp.where(u > 0.5, 0.5, u) * -a, [0.7], rtol=1e-12),
    1e-2,
    1e-4,
    1,
)


add(
    "solve_ivp in many steps",
    P,
    lambda p: swing(p, (0, 9), method="RK23", rtol=1e-7, t_eval=[4, 9]).y,
    1e-2,
    1e-4,
)
add(
    "solve_ivp tracked late",
    0.7,
    lambda a: last(lambda t, u: -u if t < 0.5 else a * (t - 0.5) ** 3 - u, [1.0]),
    **ODE,
)
add("solve_ivp sparse", normal(40), lambda k: last(lambda t, u: k * xp.roll(u, 1) - u**3, np.ones(40)), **ODE)


@at([0.04, 1.0, 3.0], step=1e-3, tolerance=1e-4)
def solve_ivp_stiff(k):
    def reactions(t, y):
        slow, medium, fast = k[0] * y[0], 1e4 * k[1] * y[1] * y[2], 1e7 * k[2] * y[1] ** 2
        return [medium - slow, slow - medium - fast, fast]

    return last(reactions, [1.0, 0, 0], 40, method="LSODA", atol=1e-14, rtol=1e-10)


@at(P, **ODE)
def solve_ivp_with_events(p):
    def lowest(t, u, p):
        return u[0] + p[1]

    lowest.terminal = True
    found = swing(p, (0, 9), events=[lambda t, u, p: u[0] - 0.5, lowest])
    return *found.t_events, *found.y_events, found.t[-1], found.y[:, -1]


add(
    "solve_ivp with a dose of zero",
    0.0,
    lambda a: last(
        lambda t, u: a * (5.03 < t < 5.07) - u / 9, [1.0], 10, max_step=0.02, atol=1e-13, rtol=1e-12
    ),
    1e-1,
    1e-4,
    1,
)


def infections(u, rate):
    return np.array([-rate * u[0] * u[1], rate * u[0] * u[1] - math.sqrt(u[1])])


def filled(t, u, rate):
    slopes = np.zeros(2)
    slopes[0] = u[1] * math.cos(t)
    slopes[1] = -math.exp(rate) * u[0]
    return slopes


add("solve_ivp with numpy.array", 0.7, lambda a: last(lambda t, u: infections(u, a), [0.9, 2.0]), **ODE)
add("solve_ivp with numpy.zeros and math", 0.7, lambda a: last(filled, [1.0, 0.2], args=(a,)), **ODE)
add(
    "fsolve with math, closed over",
    0.7,
    lambda a: optimize.fsolve(lambda w: np.array([math.log(w[0], 2) - math.sin(a)]), [1.0], xtol=1e-13),
)


def orbit(p, times, **options):
    return integrate.odeint(
        lambda u, t, p: pendulum(t, u, p), p[2:4], times, (p,), rtol=1e-11, atol=1e-12, **options
    )


add("odeint", P, lambda p: orbit(p, TIMES), **ODE)
add("odeint by its times", [*P, 0.1, 0.5, 1.0], lambda p: orbit(p, p[4:], full_output=True)[0], **ODE)
add(
    "odeint tfirst",
    0.7,
    lambda a: integrate.odeint(lambda t, u: -a * t * u, 1.0, TIMES, tfirst=True),
    2e-2,
    1e-4,
)
