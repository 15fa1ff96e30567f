"""Domains, random families, and functions from arrays."""

import numpy as np
import skfem
import sympy as sp
import torch
from scipy.interpolate import RBFInterpolator, make_smoothing_spline
from scipy.ndimage import correlate1d
from scipy.special import roots_legendre

import extremal as ex
from suite.harness import case
from suite.setups import LINE, side, torus, x

DIFFERENCE = np.array([3, -32, 168, -672, 0, 672, -168, 32, -3]) / 840


@case("`Box`, 3-D", 1000, 3_000_000, "points", floor="`meshgrid`")
def box(points):
    def plain():
        nodes, weights = roots_legendre(side(points, 3))
        return np.stack(np.meshgrid(nodes, nodes, nodes), -1), weights[:, None, None] * weights[:, None] * weights

    return lambda: ex.Box([(0, 1)] * 3, side(points, 3)), plain


@case("`Mesh`", 300, 300_000, "triangles", floor="scikit-fem's `Basis`")
def mesh(count):
    source = skfem.MeshTri.init_tensor(*[np.linspace(0, 1, side(count / 2, 2))] * 2)
    vertices, cells = source.p.copy(), source.t.copy()
    return (
        lambda: ex.Mesh(vertices.T, cells.T),
        lambda: skfem.Basis(skfem.MeshTri(vertices, cells), skfem.ElementTriP1(), intorder=4).global_coordinates(),
    )


SERIES = {
    "`Polynomials`, 1-D": (ex.Polynomials(13), LINE),
    "`Chebyshev`, 2-D": (ex.Chebyshev(7), ex.Box([(0, 1)] * 2, (19, 23))),
    "`Fourier`, 2-D": (ex.Fourier(5), torus(900, 2)),
    "`GaussianRandomField`, 3-D": (ex.GaussianRandomField(1.7), torus(2000, 3)),
}


@case("{}", 10_000, 5_000_000, "points", floor="random numbers times tables", each=SERIES)
def series(family, domain, points):
    n, sizes = points // len(domain), family.sample(domain, 1, 0).coefficients.shape[2:]
    tables = [torch.randn(*shape).double() for shape in zip(sizes, domain.shape, strict=True)]

    def plain():
        values = torch.from_numpy(np.random.default_rng(0).uniform(-1, 1, (n, *sizes)))
        for table in tables:
            values = values.movedim(1, -1) @ table
        return values

    return lambda: family.sample(domain, n, 0)(domain), plain


a, b = sp.symbols("a b")
FORMULAS = {
    "`Sinusoids`": (ex.Sinusoids(7), lambda a, b, x: a * b * (b * x).cos()),
    "`Bumps`": (ex.Bumps(7), lambda a, b, x: a * (b - x) * (-((x - b) ** 2) / a).exp()),
    "`RandomExpression`": (
        ex.RandomExpression(a / (1 + (x - b) ** 2), {a: (0, 1), b: (0, 1)}, 7),
        lambda a, b, x: 2 * a * (b - x) / (1 + (x - b) ** 2) ** 2,
    ),
}


@case("{}, a slope", 30, 30_000, "functions", floor="the formula in torch", each=FORMULAS)
def formulas(family, formula, n):
    points = LINE.points[:, 0]
    return lambda: family.sample(LINE, n, 0)(LINE, 1), lambda: formula(*torch.rand(2, n, 7, 1).double(), points).sum(1)


@case("a composed family, a slope", 30, 30_000, "functions", floor="the formula in torch")
def composed(n):
    family, (table, slopes) = ex.Chebyshev(9).scaled(1 + x).positive().normalized(2), torch.rand(2, 9, 97).double()

    def plain():
        numbers, factor = torch.from_numpy(np.random.default_rng(0).uniform(-1, 1, (n, 9))), 1 + LINE.points[:, 0]
        values = ((inner := numbers @ table) * factor).exp()
        return (numbers @ slopes * factor + inner) * values * (2 / (values @ LINE.weights))[:, None]

    return lambda: family.sample(LINE, n, 0)(LINE, 1), plain


@case("`Sampled`, periodic 2-D", 1000, 2_000_000, "points", floor="an FFT each way", agree=1e-11)
def periodic(points):
    cell = torus(points, 2)
    values, k = torch.randn(3, *cell.shape).double(), torch.arange(cell.shape[1] // 2 + 1)
    return (
        lambda: ex.Sampled(values, cell)(cell, (0, 1)),
        lambda: torch.fft.irfft(torch.fft.rfft(values) * (1j * k), cell.shape[1]),
    )


@case("`Sampled`, even 1-D", 301, 300_001, "points", floor="`correlate1d`")
def even(points):
    line, values = ex.Interval(0, 1, points, rule="uniform"), torch.randn(11, points).double()
    return lambda: ex.Sampled(values, line)(line, 1), lambda: correlate1d(values.numpy(), DIFFERENCE)


@case("`Sampled`, Gauss points", 7, 30_000, "functions", floor="a matrix product")
def gauss(n):
    line, values, matrix = ex.Interval(0, 1, 97, rule="gauss"), torch.randn(n, 97).double(), torch.rand(97, 97).double()
    return lambda: ex.Sampled(values, line)(line, 1), lambda: values @ matrix


@case("`Sampled`, scattered 2-D", 300, 30_000, "points", peer="`RBFInterpolator`", agree=1e-2)
def scattered(count):
    points = np.random.default_rng(0).random((count, 2))
    values, rule, at = np.sin(points.sum(1)), ex.Quadrature(points, np.ones(count)), 0.1 + 0.8 * points
    return lambda: ex.Sampled(values, rule)(at), lambda: RBFInterpolator(points, values, neighbors=38, degree=4)(at)


@case("`Sampled`, smoothed", 201, 5001, "points", peer="`make_smoothing_spline`", agree=0.1)
def smoothed(points):
    t = np.linspace(0, 1, points)
    values, grid = np.sin(7 * t) + 0.01 * np.random.default_rng(0).normal(size=points), ex.Grid(t)
    return lambda: ex.Sampled(values, grid, smooth=True)(grid), lambda: make_smoothing_spline(t, values)(t)


@case("`from_trajectory`", 31, 30_001, "snapshots", floor="`correlate1d` and FFTs")
def trajectory(count):
    ring, times = torus(127, 1), np.linspace(0, count / 100, count)
    values = np.sin(ring.points.numpy().T + times[:, None])
    return (
        lambda: ex.Dataset.from_trajectory(values, ring, times, dynamics="hamiltonian"),
        lambda: np.fft.irfft(np.fft.rfft(correlate1d(values, DIFFERENCE, 0)) / np.arange(1, 65), 127),
    )


@case("`Dataset` in a `DataLoader`", 50, 5000, "functions", floor="a `TensorDataset`")
def loader(n):
    f = ex.Chebyshev(9).sample(LINE, n, 0)
    sets = ex.Dataset(f, LINE, derivative=f(LINE)), torch.utils.data.TensorDataset(f(LINE), f(LINE), torch.arange(n))
    return [lambda each=each: list(torch.utils.data.DataLoader(each, 32, shuffle=True)) for each in sets]
