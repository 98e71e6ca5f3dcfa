"""Derives the fitted constants of the options code. `python -m tests.options.fits` prints them."""

import mpmath as mp


def fit_rational(points, values, top, bottom, rounds=6):
    """Coefficients of P/Q, constant terms first and Q(0) = 1, for least relative error.

    Each round solves the linear problem P - fQ = 0, weighted by the previous round's 1/(fQ).
    """
    q = [1]
    for _ in range(rounds):
        rows, right = [], []
        for z, f in zip(points, values, strict=True):
            weight = 1 / (f * sum(c * z**k for k, c in enumerate(q)))
            row = [z**k for k in range(top + 1)] + [-f * z**k for k in range(1, bottom + 1)]
            rows.append([weight * entry for entry in row])
            right.append(weight * f)
        solution = list(mp.lu_solve(mp.matrix(rows), mp.matrix(right)))
        p, q = solution[: top + 1], [1, *solution[top + 1 :]]
    return tuple(map(float, p)), tuple(map(float, q))


def chebyshev_points(count):
    """Points of (0, 1) that crowd towards its ends."""
    return [(1 - mp.cos(mp.pi * (2 * k + 1) / (2 * count))) / 2 for k in range(count)]


def mills(z):
    return mp.ncdf(-z) / mp.npdf(z)


@mp.workdps(120)
def fit_mills():
    """The Mills ratio on [-1, infinity)."""
    points = [5 * y / (1 - y) - 1 for y in chebyshev_points(60)]
    return fit_rational(points, [mills(z) for z in points], 10, 11)


@mp.workdps(60)
def fit_bachelier():
    """(u/h)² against u = ln(1 + h / (φ(h) - h Φ(-h))), for h in (0, 55)."""
    depths = [55 * y / (12 - 11 * y) for y in chebyshev_points(60)]
    points = [mp.log1p(h / (mp.npdf(h) - h * mp.ncdf(-h))) for h in depths]
    return fit_rational(points, [(u / h) ** 2 for u, h in zip(points, depths, strict=True)], 4, 3)


if __name__ == "__main__":
    print("Mills ratio:", *fit_mills(), "Bachelier:", *fit_bachelier(), sep="\n")
