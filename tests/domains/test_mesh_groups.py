"""Groups of facets survive in each mesh format that has them."""

import meshio
import netCDF4
import numpy as np
import pytest
import skfem

import extremal as ex

POINTS = np.array([[0.0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])
CELLS = [("line", np.array([[0, 1], [1, 2], [2, 3]])), ("triangle", np.array([[0, 1, 2], [0, 2, 3]]))]
FIRST_GROUP, SECOND_GROUP = [[0, 1]], [[1, 2], [2, 3]]


def read_tags(path):
    return {name: sorted(facets.tolist()) for name, facets in ex.Mesh(path).tags.items()}


@pytest.mark.parametrize(
    ("name", "key", "file_format"),
    [
        ("a.msh", "gmsh:physical", "gmsh22"),
        ("a.vtu", "gmsh:physical", None),
        ("a.xdmf", "name_to_read", None),
        ("a.vtk", "CellEntityIds", None),
        ("a.mesh", "medit:ref", None),
        ("a.bdf", "nastran:ref", None),
        ("a.avs", "avsucd:material", None),
    ],
)
def test_numbered_groups(name, key, file_format, tmp_path):
    meshio.Mesh(POINTS, CELLS, cell_data={key: [[1, 2, 2], [3, 3]]}).write(tmp_path / name, file_format)
    assert read_tags(tmp_path / name) == {"1": FIRST_GROUP, "2": SECOND_GROUP}


@pytest.mark.parametrize("name", ["a.inp", "a.vtu"])
def test_named_sets(name, tmp_path):
    sets = {"inlet": [np.array([0]), np.array([], int)], "wall": [np.array([1, 2]), np.array([], int)]}
    meshio.Mesh(POINTS, CELLS, cell_sets=sets).write(tmp_path / name)
    assert read_tags(tmp_path / name) == {"inlet": FIRST_GROUP, "wall": SECOND_GROUP}


def test_abaqus_sets_on_element_lines(tmp_path):
    (tmp_path / "a.inp").write_text(
        "*Node\n1,0,0\n2,1,0\n3,1,1\n4,0,1\n*Element,type=CPS3\n1,1,2,3\n2,1,3,4\n"
        "*Element,type=T2D2,ELSET=inlet\n3,1,2\n*Element, type=T2D2, ELSET=wall\n4,2,3\n5,3,4\n"
    )
    assert read_tags(tmp_path / "a.inp") == {"inlet": FIRST_GROUP, "wall": SECOND_GROUP}


def test_netgen_names(tmp_path):
    names = {"inlet": [1, 1], "wall": [2, 1], "plate": [1, 2]}
    meshio.Mesh(POINTS, CELLS, cell_data={"netgen:index": [[1, 2, 2], [1, 1]]}, field_data=names).write(
        tmp_path / "a.vol"
    )
    assert read_tags(tmp_path / "a.vol") == {"inlet": FIRST_GROUP, "wall": SECOND_GROUP}


def test_exodus_side_sets(tmp_path):
    meshio.Mesh(POINTS, CELLS[1:]).write(tmp_path / "a.e")
    with netCDF4.Dataset(tmp_path / "a.e", "r+") as dataset:
        arrays = {"ss_prop1": [7, 9], "elem_ss1": [1], "side_ss1": [1], "elem_ss2": [1, 2], "side_ss2": [2, 2]}
        for name, values in arrays.items():
            dataset.createVariable(name, "i4", [dataset.createDimension(f"num_{name}", len(values))])[:] = values
        dataset.createVariable("ss_names", "S1", ["num_ss_prop1", "len_string"])[0, :5] = np.frombuffer(b"inlet", "S1")
    assert read_tags(tmp_path / "a.e") == {"inlet": FIRST_GROUP, "9": SECOND_GROUP}


def test_node_set_selects_its_boundary_facets(tmp_path):
    meshio.Mesh(POINTS, CELLS[1:], point_sets={"corner": np.array([0, 1, 2])}).write(tmp_path / "a.inp")
    assert read_tags(tmp_path / "a.inp") == {"corner": [[0, 1], [1, 2]]}


def test_med_families_overlap(tmp_path):
    mesh = meshio.Mesh(POINTS, CELLS, cell_data={"cell_tags": [[-1, -2, -2], [0, 0]]})
    mesh.cell_tags = {-1: ["inlet", "outer"], -2: ["outer"]}
    mesh.write(tmp_path / "a.med")
    assert read_tags(tmp_path / "a.med") == {"inlet": FIRST_GROUP, "outer": FIRST_GROUP + SECOND_GROUP}


def test_su2_markers(tmp_path):
    (tmp_path / "a.su2").write_text(
        "NDIME= 2\nNELEM= 2\n5 0 1 2\n5 0 2 3\nNPOIN= 4\n0 0\n1 0\n1 1\n0 1\nNMARK= 2\n"
        "MARKER_TAG= inlet\nMARKER_ELEMS= 1\n3 0 1\nMARKER_TAG= wall\nMARKER_ELEMS= 2\n3 1 2\n3 2 3\n"
    )
    assert read_tags(tmp_path / "a.su2") == {"inlet": FIRST_GROUP, "wall": SECOND_GROUP}


@pytest.mark.parametrize("names", ["", '$PhysicalNames\n1\n1 5 "5"\n$EndPhysicalNames\n'], ids=["numbered", "named"])
def test_gmsh_entity_in_two_groups(names, tmp_path):
    (tmp_path / "a.msh").write_text(
        f"$MeshFormat\n4.1 0 8\n$EndMeshFormat\n{names}$Entities\n0 2 1 0\n"
        "1 0 0 0 1 0 0 2 4 5 0\n2 0 0 0 1 1 0 1 5 0\n1 0 0 0 1 1 0 1 6 0\n$EndEntities\n"
        "$Nodes\n1 4 1 4\n2 1 0 4\n1\n2\n3\n4\n0 0 0\n1 0 0\n1 1 0\n0 1 0\n$EndNodes\n"
        "$Elements\n3 5 1 5\n1 1 1 1\n1 1 2\n1 2 1 2\n2 2 3\n3 3 4\n2 1 2 2\n4 1 2 3\n5 1 3 4\n$EndElements\n"
    )
    assert read_tags(tmp_path / "a.msh") == {"4": FIRST_GROUP, "5": FIRST_GROUP + SECOND_GROUP}


@pytest.mark.parametrize("suffix", ["vtu", "vtk", "msh"])
@pytest.mark.parametrize("mesh_class", [skfem.MeshTri, skfem.MeshQuad, skfem.MeshTet])
def test_boundaries_saved_by_scikit_fem(mesh_class, suffix, tmp_path):
    source = mesh_class().refined(2).with_boundaries({"left": lambda p: p[0] == 0, "end:1": lambda p: p[-1] == 1})
    (source.save_gmsh if suffix == "msh" else source.save_vtk)(tmp_path / f"a.{suffix}")
    mesh = ex.Mesh(tmp_path / f"a.{suffix}")
    assert mesh.tags.keys() == {"left", "end:1"}
    assert (mesh.vertices[mesh.tags["left"], 0] == 0).all()
    assert (mesh.vertices[mesh.tags["end:1"], -1] == 1).all()
    assert [len(mesh.tags[name]) for name in source.boundaries] == list(map(len, source.boundaries.values()))


def test_binary_gmsh_file(tmp_path):
    mesh = meshio.Mesh(
        POINTS, CELLS, cell_data={"gmsh:physical": [[4] * 3, [6] * 2], "gmsh:geometrical": [[1] * 3, [1] * 2]}
    )
    mesh.point_data["gmsh:dim_tags"] = np.array([[1, 1], [1, 1], [2, 1], [2, 1]])
    meshio.gmsh.write(tmp_path / "a.msh", mesh, "4.1", binary=True)
    assert read_tags(tmp_path / "a.msh") == {"4": FIRST_GROUP + SECOND_GROUP}
