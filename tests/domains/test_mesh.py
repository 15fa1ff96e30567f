import meshio
import numpy as np
import pytest
import skfem
import sympy as sp

import extremal as ex

x, y = sp.symbols("x y")
u = sp.Function("u")(x, y)
DIRICHLET = ex.SymbolicFunctional((u.diff(x) ** 2 + u.diff(y) ** 2) / 2, u)
CORNERS, TRIANGLES = [[0, 0], [2, 0], [2, 1], [0, 1]], [[0, 1, 2], [0, 3, 2]]
GMSH = """$MeshFormat
2.2 0 8
$EndMeshFormat
$PhysicalNames
2
1 1 "wall"
2 1 "plate"
$EndPhysicalNames
$Nodes
5
1 0 0 0
2 2 0 0
3 2 1 0
4 0 1 0
5 9 9 0
$EndNodes
$Elements
3
1 1 2 1 1 4 1
2 1 2 7 2 2 3
3 3 2 1 1 1 2 3 4
$EndElements
"""


def stretched(mesh, held, pulled):
    """The far end of a bar of length 2 under a tension of 3."""
    return ex.minimize(DIRICHLET, mesh, boundary={held: 0}, boundary_energy={pulled: -3 * u})([[2, 0.4]]).item()


def test_the_rule_is_exact_to_degree_four():
    mesh = ex.Mesh(CORNERS, TRIANGLES + TRIANGLES[:1])
    assert float(mesh.weights @ (mesh.points[:, 0] ** 3 * mesh.points[:, 1])) == pytest.approx(2)
    solid = ex.Mesh(skfem.MeshTet().refined())
    assert float(solid.weights @ (solid.points.prod(1) * solid.points[:, 2])) == pytest.approx(1 / 12)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_gmsh_file_with_named_and_numbered_groups(tmp_path, newline):
    (tmp_path / "bar.msh").write_text(GMSH, newline=newline)
    assert stretched(ex.Mesh(tmp_path / "bar.msh"), "wall", "7") == pytest.approx(6)


@pytest.mark.parametrize("suffix", ["vtu", "vtk", "obj", "stl"])
def test_other_formats(tmp_path, suffix):
    meshio.write_points_cells(
        tmp_path / f"bar.{suffix}", np.pad(CORNERS, ((0, 0), (0, 1))) * 1.0, {"triangle": TRIANGLES}
    )
    assert stretched(ex.Mesh(tmp_path / f"bar.{suffix}"), sp.Eq(x, 0), x > 1.999) == pytest.approx(6)


def test_tags_of_scikit_fem_and_of_the_user():
    grid = skfem.MeshQuad.init_tensor([0, 1, 2], [0, 0.5, 1]).with_boundaries({"end": lambda p: p[0] == 2})
    assert stretched(ex.Mesh(grid), sp.Eq(x, 0), "end") == pytest.approx(6)
    assert stretched(ex.Mesh(CORNERS, TRIANGLES, tags={"a": [[3, 0]], "b": [[1, 2]]}), "a", "b") == pytest.approx(6)


@pytest.mark.parametrize("content", [b"", b"\x89PNG\0\xff", GMSH[:200].encode(), None])
def test_a_damaged_file_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.msh").write_bytes(content)
    with pytest.raises(ex.ExtremalError, match=r"bad\.msh"):
        ex.Mesh(tmp_path / "bad.msh")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ex.Mesh(CORNERS, [[1, 2, 4]]), "from 0 to 3"),
        (lambda: ex.Mesh(np.transpose(CORNERS), TRIANGLES), r"\(vertices, dim\)"),
        (lambda: ex.Mesh(CORNERS, [[0, 1, 1]]), "no volume"),
        (lambda: ex.Mesh(skfem.MeshHex()), "tetrahedra"),
        (lambda: stretched(ex.Mesh(CORNERS, TRIANGLES), "left", "all"), "may be named 'all'"),
        (lambda: stretched(ex.Mesh(CORNERS, TRIANGLES), sp.Eq(x, 1), "all"), "not on the boundary"),
        (lambda: stretched(ex.Mesh(CORNERS, TRIANGLES, tags={"a": [[0, 2]]}), "a", "all"), "not on the boundary"),
        (lambda: stretched(ex.Mesh(CORNERS, TRIANGLES[1:]), sp.Eq(x, 0), "all"), "outside the mesh"),
        (lambda: ex.minimize(DIRICHLET, ex.Mesh(CORNERS, TRIANGLES), boundary={"all": 0, x >= 2: 1}), "contradict"),
        (lambda: ex.minimize(ex.SymbolicFunctional(u.diff(x, 2) ** 2, u), ex.Mesh(CORNERS, TRIANGLES)), "on a Box"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ex.ExtremalError, match=message):
        call()


@pytest.mark.parametrize("first", range(4))
def test_a_quadrilateral_that_is_not_convex(first):
    dart = ex.Mesh([[0, 0], [1, 0.8], [2, 0], [1, 2]], [np.roll(range(4), first)])
    assert float(dart.weights.sum()) == pytest.approx(1.2)


def test_a_facet_between_two_places_lies_on_neither():
    J, sides = DIRICHLET - ex.SymbolicFunctional(u, u), sp.Eq(x, 0) | sp.Eq(x, 2)
    assert ex.minimize(J, ex.Mesh(CORNERS, TRIANGLES), boundary={sides: 0})([[1, 0]]).item() == pytest.approx(0.5)
