import io

import numpy as np
import pytest
import skfem
import sympy as sp
from matplotlib.figure import Figure

import extremal as ex

x, y, z = sp.symbols("x y z")
u = sp.Function("u")(x)
J = ex.SymbolicFunctional(u.diff(x) ** 2 / 2 - 2 * u, u)
DOMAIN = ex.Interval(0, 1, 8)


def test_solution():
    solution = ex.minimize(J, DOMAIN, boundary={"all": 0})
    figure = ex.plot(solution)
    points, values = figure.axes[0].lines[0].get_data()
    np.testing.assert_allclose(values, points * (1 - points), atol=1e-14)
    figure.savefig(io.BytesIO())

    ax = Figure().subplots()
    assert ex.plot([solution, solution], ax=ax) is ax.figure
    assert len(ax.lines) == 2


def test_report():
    data = ex.generate(J, ex.Polynomials(3), DOMAIN, n=9, seed=0)
    report = ex.fit(ex.NIF(data.signature, hidden=(4,)), data, steps=20)
    lines = {line.get_label(): line for line in ex.plot(report).axes[0].lines}
    assert list(lines["derivative"].get_ydata()) == [record.errors.derivative for record in report.history]


def test_anything_else_is_refused():
    with pytest.raises(ex.ExtremalError, match="a flow or a fit"):
        ex.plot(J)


@pytest.mark.parametrize(
    "domain",
    [
        ex.Box([(0, 1), (0, 3)]),
        ex.Box([(0, 1), (0, 3), (0, 1)], 4),
        ex.Mesh(skfem.MeshTri.init_lshaped()),
        ex.Mesh(skfem.MeshTet.init_tensor([0, 1], [0, 1, 3], [0, 0.3, 1])),
    ],
    ids=repr,
)
def test_a_map_has_its_values_in_place(domain):
    coordinates = (x, y, z)[: domain.dim]
    w = sp.Function("w")(*coordinates)
    exact = x + 2 * y**2 + (z - 0.5 if domain.dim == 3 else 0)
    figure = ex.plot(ex.minimize(ex.SymbolicFunctional((w - exact) ** 2, w), domain))
    (image,) = figure.axes[0].collections
    if isinstance(domain, ex.Mesh):
        across, up = image._triangulation.x, image._triangulation.y
    else:
        across, up = np.moveaxis(image.get_coordinates(), 2, 0)
    np.testing.assert_allclose(image.get_array(), across + 2 * up**2, atol=1e-9)
    figure.savefig(io.BytesIO())


def test_flow():
    ring = ex.Interval(0, 2 * sp.pi, 8, periodic=True)
    motion = ex.flow(ex.SymbolicFunctional(u**2 / 2, u), ring, start=sp.sin(x), times=1)
    curves, energy, _ = ex.plot(motion).axes
    points, values = curves.lines[-1].get_data()
    np.testing.assert_allclose(values, np.sin(points) / np.e, atol=1e-9)
    np.testing.assert_allclose(energy.lines[0].get_ydata(), np.pi / 2 * np.exp(-2 * motion.times.numpy()))
