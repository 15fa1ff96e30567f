"""Functionals inside DFTpy, against DFTpy's own terms."""

import pickle

import numpy as np
import pytest
import sympy as sp

import extremal as ex

DirectField = pytest.importorskip("dftpy.field").DirectField
DirectGrid = pytest.importorskip("dftpy.grid").DirectGrid
Optimization = pytest.importorskip("dftpy.optimization").Optimization
terms = pytest.importorskip("dftpy.functional")

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:dftpy")

x, y, z = sp.symbols("x y z")
n = sp.Function("n")(x, y, z)
for_each_lattice = pytest.mark.parametrize(
    "lattice", [np.diag([8, 7, 9]), [[0, 4, 4], [4, 0, 4], [5, 4, 0]]], ids=["upright", "slanted"]
)
TERMS = {
    "TF": ("KEDF", ex.problems.thomas_fermi),
    "vW": ("KEDF", ex.problems.von_weizsaecker),
    "HARTREE": ("HARTREE", ex.problems.hartree),
}


def create_density(lattice, point_count=24):
    grid = DirectGrid(np.array(lattice, float), [point_count] * 3, full=False)
    a, b, c = 2 * np.pi * grid.s
    return DirectField(grid, data=np.exp(np.cos(a) + np.sin(b) * np.cos(c) / 2) / 50)


def create_kinetic_term():
    return ex.interop.dftpy_functional(ex.problems.thomas_fermi() + ex.problems.von_weizsaecker())


@for_each_lattice
@pytest.mark.parametrize("name", TERMS)
def test_energy_potential_and_stress_match_dftpy(name, lattice):
    term_type, build_functional = TERMS[name]
    density = create_density(lattice)
    actual = ex.interop.dftpy_functional(build_functional(), type=term_type)
    expected = terms.Functional(type=term_type, name=name)
    assert actual(density).energy == pytest.approx(expected(density).energy, abs=1e-10)
    np.testing.assert_allclose(actual(density).potential, expected(density).potential, atol=1e-9)
    stresses = [terms.TotalFunctional(term=term).get_stress(density) for term in (actual, expected)]
    np.testing.assert_allclose(*stresses, rtol=0, atol=1e-11)


@for_each_lattice
@pytest.mark.parametrize("name", ["TF", "vW"])
def test_spin_scaling_matches_dftpy(name, lattice):
    density = create_density(lattice)
    polarized = DirectField(density.grid, rank=2, data=np.stack([density, density**2 * 9]))
    actual = ex.interop.dftpy_functional(TERMS[name][1](), spin_scaling=True)(polarized)
    expected = terms.Functional(type="KEDF", name=name)
    assert actual.energy == pytest.approx(expected(polarized).energy, abs=1e-10)
    np.testing.assert_allclose(actual.potential[0], expected(2 * density).potential, atol=1e-9)


@for_each_lattice
@pytest.mark.parametrize("full", [True, False])
@pytest.mark.parametrize("grid_shape", [(8, 6, 10), (7, 8, 9), (5, 7, 9)], ids=str)
def test_terms_match_dftpy_on_every_mode(grid_shape, full, lattice):
    grid = DirectGrid(np.array(lattice, float), grid_shape, full=full)
    density = DirectField(grid, data=np.random.default_rng(0).uniform(0.01, 1, grid_shape))
    for name, (term_type, build_functional) in TERMS.items():
        actual = ex.interop.dftpy_functional(build_functional())(density)
        expected = terms.Functional(type=term_type, name=name)(density)
        assert actual.energy == pytest.approx(expected.energy, rel=1e-12)
        np.testing.assert_allclose(actual.potential, expected.potential, atol=1e-10)


@pytest.mark.parametrize("fields", ["n_up, n_down", "n_down, n_up"])
def test_spin_densities_are_bound_by_name(fields):
    grid = DirectGrid(np.eye(3), [4] * 3)
    density = DirectField(grid, rank=2, data=np.stack([np.full([4] * 3, 3.0), np.ones([4] * 3)]))
    J = ex.SymbolicFunctional.from_text("n_up + n_down/10", fields, coordinates="x, y, z")
    assert ex.interop.dftpy_functional(J)(density).energy == pytest.approx(3.1)


def test_density_with_a_vacuum_has_dftpy_energy_and_a_finite_potential():
    density = create_density(8 * np.eye(3), 12)
    density[density < 0.01] = 0
    actual = create_kinetic_term()(density)
    assert actual.energy == pytest.approx(terms.Functional(type="KEDF", name="TFvW")(density).energy, rel=1e-5)
    assert np.isfinite(actual.potential).all()


@pytest.mark.parametrize(("method", "signed_amplitude"), [("TN", False), ("TN", True), ("CG-HS", False)])
def test_localized_optimization_ends_where_dftpy_does(method, signed_amplitude):
    grid = DirectGrid(8 * np.eye(3), [16] * 3)
    well = DirectField(grid, data=-12 * np.exp(-((grid.r - 4) ** 2).sum(0) / 2))
    energies = []
    for kinetic in (create_kinetic_term(), terms.Functional(type="KEDF", name="TFvW")):
        total = terms.TotalFunctional(KE=kinetic, EXT=terms.ExternalPotential(well))
        optimizer = Optimization(method, {"econv": 1e-9, "maxiter": 200}, total)
        uniform = DirectField(grid, data=np.full([16] * 3, 4 / 512))
        energies.append(total.Energy(optimizer.optimize_rho(guess_rho=uniform, lphi=signed_amplitude)))
    assert energies[0] == pytest.approx(energies[1], abs=1e-6)


def test_optimization_with_a_nonlocal_term_ends_where_dftpy_does():
    density = create_density(np.eye(3) * 6, 12)
    kinetic = terms.Functional(type="KEDF", name="TFvW")
    energies = []
    for hartree in (ex.interop.dftpy_functional(ex.problems.hartree(), type="HARTREE"), terms.Functional("HARTREE")):
        total = terms.TotalFunctional(KE=kinetic, HARTREE=hartree, EXT=terms.ExternalPotential(-10 * density))
        energies.append(total(Optimization("TN", {"econv": 1e-10}, total).optimize_rho(guess_rho=density)).energy)
    assert energies[0] == pytest.approx(energies[1], abs=1e-8)


def test_split_results_and_pickle():
    density = create_density(8 * np.eye(3))
    actual = terms.TotalFunctional(KE=pickle.loads(pickle.dumps(create_kinetic_term())))
    expected = terms.TotalFunctional(KE=terms.Functional(type="KEDF", name="TFvW"))
    energy = actual.get_energy_potential(density, split=True)["KEDF-extremal"].energy
    assert energy == pytest.approx(expected.Energy(density), abs=1e-10)
    stress = actual.get_stress(density, split=True)["KEDF-extremal"]
    np.testing.assert_allclose(stress, expected.get_stress(density), atol=1e-11)


@for_each_lattice
@pytest.mark.parametrize(
    ("integrand", "symbol"),
    [
        (ex.laplacian(n) ** 2, lambda k2: k2**2),
        (n * ex.convolve(sp.exp(-(x**2 + y**2 + z**2)), n), lambda k2: np.pi**1.5 * np.exp(-k2 / 4)),
    ],
    ids=["second_order", "radial_kernel"],
)
def test_quadratic_functional_of_one_mode_matches_closed_form(integrand, symbol, lattice):
    grid = DirectGrid(np.array(lattice, float), [24] * 3)
    wave_vector = 2 * np.pi * np.linalg.inv(lattice) @ [1, 1, 0]
    density = DirectField(grid, data=1 + np.cos(np.tensordot(wave_vector, grid.r, 1)) / 5)
    actual = ex.interop.dftpy_functional(ex.SymbolicFunctional(integrand, n))(density).energy
    assert actual == pytest.approx(grid.volume * (symbol(0) + symbol(wave_vector @ wave_vector) / 50), rel=1e-9)


def test_meta_gga_is_refused():
    with pytest.raises(ex.ExtremalError, match="kinetic energy density tau"):
        ex.interop.dftpy_functional(ex.SymbolicFunctional.from_text("n*tau", "n, tau", coordinates="x, y, z"))


def test_ambiguous_fields_are_not_evaluated_as_spins():
    with pytest.raises(ex.ExtremalError, match="fields n and t are ambiguous"):
        ex.interop.dftpy_functional(ex.SymbolicFunctional.from_text("n^2 + t", "n, t", coordinates="x, y, z"))


@pytest.mark.parametrize(
    ("integrand", "fields", "expected_density"), [("n_up^2 + n_down", "n_up, n_down", 12), ("p*q", "p, q", 9)]
)
def test_spins_are_identified_by_name_or_symmetry(integrand, fields, expected_density):
    density = DirectField(DirectGrid(2 * np.eye(3), nr=[4] * 3), data=np.full((4, 4, 4), 6.0))
    term = ex.interop.dftpy_functional(ex.SymbolicFunctional.from_text(integrand, fields, coordinates="x, y, z"))
    assert term(density).energy == pytest.approx(8 * expected_density)
