"""Exported results, read by other libraries and compared with closed forms."""

import io

import meshio
import numpy as np
import pandas as pd
import pytest
import skfem
import sympy as sp

import extremal as ex

x = sp.Symbol("x")
DOMAINS = {
    "interval": lambda: ex.Interval(0, 1, 9),
    "rectangle": lambda: ex.Box([(0, 1), (0, 2)], (5, 7)),
    "cuboid": lambda: ex.Box([(0, 1), (0, 2), (0, 3)], (3, 4, 5)),
    "triangles": lambda: ex.Mesh(skfem.MeshTri().refined(1)),
    "tetrahedra": lambda: ex.Mesh(skfem.MeshTet().refined(1)),
}
SLOPES = np.array([1, 2, 3])


def solve_linear_function(domain, field="u"):
    coordinates = sp.symbols("x y z")[: domain.dim]
    u = sp.Function(field)(*coordinates)
    J = ex.SymbolicFunctional(ex.grad(u).dot(ex.grad(u)), u)
    trial = None if isinstance(domain, ex.Mesh) else ex.Spectral(5)
    return ex.minimize(J, domain, boundary={"all": np.dot(SLOPES[: domain.dim], coordinates)}, trial=trial)


def read_points_and_values(path, dim):
    if path.suffix == ".csv":
        frame = pd.read_csv(path)
        return frame[list("xyz"[:dim])].to_numpy(), frame["u"].to_numpy()
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            coordinates = [arrays[name] for name in "xyz"[:dim]]
            coordinates = coordinates if "cells" in arrays else np.meshgrid(*coordinates, indexing="ij")
            return np.stack(coordinates, -1).reshape(-1, dim), arrays["u"].ravel()
    mesh = meshio.read(path)
    return mesh.points[:, :dim], mesh.point_data["u"]


@pytest.mark.parametrize("name", DOMAINS)
def test_solution_matches_closed_form_in_every_format(name, tmp_path):
    domain = DOMAINS[name]()
    solution = solve_linear_function(domain)
    for suffix in (".vtu", ".xdmf", ".csv", ".npz"):
        ex.export_result(solution, path := tmp_path / f"u{suffix}")
        points, values = read_points_and_values(path, domain.dim)
        np.testing.assert_allclose(values, points @ SLOPES[: domain.dim], atol=1e-9)
        np.testing.assert_allclose(np.column_stack([points.min(0), points.max(0)]), domain.bounds)
    assert len(list(tmp_path.iterdir())) == 4
    # The edges from the first corner, in VTK's numbering, span a positive volume.
    mesh = meshio.read(tmp_path / "u.vtu")
    (block,) = mesh.cells
    neighbors, fraction = {"quad": ([1, 3], 1), "hexahedron": ([1, 3, 4], 1), "line": ([1], 1)}.get(
        block.type, (list(range(1, domain.dim + 1)), {2: 1 / 2, 3: 1 / 6}.get(domain.dim))
    )
    edges = (mesh.points[block.data[:, neighbors]] - mesh.points[block.data[:, :1]])[..., : domain.dim]
    assert fraction * np.linalg.det(edges).sum() == pytest.approx(float(domain.weights.sum()))


def test_flow_matches_heat_equation_in_every_format(tmp_path):
    J = ex.SymbolicFunctional.from_text("u'^2/2")
    flow = ex.flow(J, ex.Interval(0, 2 * sp.pi, 16, periodic=True), start=sp.sin(x), times=[0, 0.5, 1])
    for suffix in (".vtu", ".xdmf", ".csv", ".npz"):
        ex.export_result(flow, tmp_path / f"u{suffix}")
    expected = np.outer(np.exp([0, -0.5, -1]), np.sin(np.arange(16) * np.pi / 8))
    with meshio.xdmf.TimeSeriesReader(tmp_path / "u.xdmf") as reader:
        reader.read_points_cells()
        times, point_data, _ = zip(*map(reader.read_data, range(reader.num_steps)), strict=True)
    assert times == (0, 0.5, 1)
    vtu_data = meshio.read(tmp_path / "u.vtu").point_data
    assert list(vtu_data) == ["u 0 (t = 0)", "u 1 (t = 0.5)", "u 2 (t = 1)"]
    table = pd.read_csv(tmp_path / "u.csv").pivot(index="t", columns="x", values="u")
    for actual in (
        table,
        ex.read_array(tmp_path / "u.npz", "u"),
        list(vtu_data.values()),
        [d["u"] for d in point_data],
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-7)


@pytest.mark.parametrize("name", ['=SUM(1,"2")', "<a&b>", "file", "value", "$\\foo$", "_φ 50%"])
def test_field_name_stays_text(name, tmp_path):
    solution = solve_linear_function(DOMAINS["interval"](), name)
    for suffix in (".vtu", ".xdmf", ".csv", ".npz"):
        ex.export_result(solution, path := tmp_path / f"u{suffix}")
        if suffix in (".vtu", ".xdmf"):
            assert list(meshio.read(path).point_data) == [name]
        else:
            np.testing.assert_allclose(ex.read_array(path, name), ex.read_array(path, "x"), atol=1e-12)
    assert list(pd.read_csv(tmp_path / "u.csv")) == ["x", "'" * name.startswith("=") + name]
    figure = ex.plot(solution, label="$\\bar$")
    assert [text.get_text() for text in figure.axes[0].get_legend().get_texts()] == [f"{name} $\\bar$"]
    figure.savefig(io.BytesIO())
    ex.plot(solve_linear_function(DOMAINS["triangles"](), name)).savefig(io.BytesIO())


def test_latex_escapes_names_that_are_not_mathematical():
    symbols = [sp.Symbol(name) for name in ("a%b", r"\input{f}", r"\alpha", "k_B")]
    u = sp.Function("u&v")(coordinate := sp.Symbol("x#"))
    integrand = sum(symbols) * u.diff(coordinate) + sp.Function("F$")(u)
    latex = ex.SymbolicFunctional(integrand, u, params=dict.fromkeys(symbols, 1), networks=["F$"])._repr_latex_()
    for expected in (r"a\%b", r"\backslash input\{f\}", r"u\&v", r"x\#", r"F\$", r"\alpha", "k_{B}"):
        assert expected in latex
    for unescaped in ("a%b", r"\input", "u&v", "x#", "F$"):
        assert unescaped not in latex


@pytest.mark.parametrize("suffix", [".vtu", ".XDMF", ".csv", ".npz"])
def test_native_formats_refuse_an_export_suffix(suffix, tmp_path):
    J, domain = ex.SymbolicFunctional.from_text("u^2"), ex.Interval(0, 1, 4)
    with pytest.raises(ex.ExtremalError, match="export_result"):
        ex.save(J, tmp_path / f"a{suffix}")
    with pytest.raises(ex.ExtremalError, match="export_result"):
        ex.generate(J, ex.Chebyshev(2), domain, n=2, seed=0, path=tmp_path / f"a{suffix}")
    with pytest.raises(ex.ExtremalError, match=r"one of \.vtu"):
        ex.export_result(solve_linear_function(domain), tmp_path / "a.safetensors")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o640], ids=oct)
def test_overwriting_keeps_permissions(mode, tmp_path):
    J, domain = ex.SymbolicFunctional.from_text("u^2"), ex.Interval(0, 1, 4)
    writers = {
        "a.safetensors": lambda path: ex.save(J, path),
        "a.h5": lambda path: ex.generate(J, ex.Chebyshev(2), domain, n=2, seed=0, path=path, overwrite=True),
        "a.vtu": lambda path: ex.export_result(solve_linear_function(domain), path),
    }
    for name, write in writers.items():
        (path := tmp_path / name).touch()
        path.chmod(mode)
        write(path)
        assert path.stat().st_size > 0
        assert path.stat().st_mode & 0o777 == mode
