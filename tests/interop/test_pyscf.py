"""Functionals inside PySCF, against libxc's."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
import sympy as sp

import extremal as ex

dft = pytest.importorskip("pyscf.dft")
gto, scf, tdscf = (pytest.importorskip(f"pyscf.{name}") for name in ("gto", "scf", "tdscf"))

x, y, z = sp.symbols("x y z")
n, tau = (sp.Function(name)(x, y, z) for name in ("n", "tau"))
F = sp.Function("F")
WATER = "O 0 0 0; H 0 -0.757 0.587; H 0 0.757 0.587"
LITHIUM_HYDRIDE = "Li 0 0 0; H 0 0 1.5"


def create_solver(atom, spin=0, xc="LDA,", solver_class=dft.KS, grid_level=1):
    mf = solver_class(gto.M(atom=atom, basis="6-31g", spin=spin, verbose=0), xc=xc)
    mf.grids.level = grid_level
    mf.conv_tol = 1e-11
    return mf


def build_tpss_exchange(density, kinetic_density):
    """Tao, Perdew, Staroverov and Scuseria (2003), as published: with no floor."""
    b, c, e, kappa, mu = 0.4, 1.59096, 1.537, 0.804, 0.21951
    fermi_wave_number = (3 * np.pi**2) ** (1 / 3) * density ** sp.Rational(1, 3)
    sigma = ex.grad(density).dot(ex.grad(density))
    p = sigma / (2 * fermi_wave_number * density) ** 2
    ratio = sigma / (8 * density * kinetic_density)
    alpha = (kinetic_density - sigma / (8 * density)) / (0.3 * fermi_wave_number**2 * density)
    q = 0.45 * (alpha - 1) / sp.sqrt(1 + b * alpha * (alpha - 1)) + 2 * p / 3
    numerator = (
        (10 / 81 + c * ratio**2 / (1 + ratio**2) ** 2) * p
        + 146 / 2025 * q**2
        - 73 / 405 * q * sp.sqrt(((0.6 * ratio) ** 2 + p**2) / 2)
        + (10 / 81 * p) ** 2 / kappa
        + 2 * e**0.5 * 10 / 81 * (0.6 * ratio) ** 2
        + e * mu * p**3
    )
    enhancement = 1 + kappa - kappa / (1 + numerator / (1 + e**0.5 * p) ** 2 / kappa)
    return -3 / (4 * np.pi) * fermi_wave_number * density * enhancement


def build_spin_tpss_exchange(*names):
    fields = {name: sp.Function(name)(x, y, z) for name in names}
    parts = (build_tpss_exchange(2 * fields[f"n_{spin}"], 2 * fields[f"tau_{spin}"]) for spin in ("up", "down"))
    return ex.SymbolicFunctional(sum(parts) / 2, list(fields.values()))


@pytest.fixture(scope="module")
def tpss_exchange():
    return ex.SymbolicFunctional(build_tpss_exchange(n, tau), [n, tau])


@pytest.mark.parametrize(
    ("atom", "spin", "xc", "build", "options"),
    [
        ("He", 0, "PBE,PBE", ex.problems.pbe, {}),
        (WATER, 0, "PBE,PBE", lambda: ex.problems.pbe(spin=True), {}),
        ("N", 3, "PBE,PBE", lambda: ex.problems.pbe(spin=True), {}),
        ("He", 0, "LDA_X,", ex.problems.lda_exchange, {}),
        ("Li", 1, "LDA_X,", ex.problems.lda_exchange, {"spin_scaling": True}),
        (
            "Li",
            1,
            "0.25*HF + 0.75*B88,",
            lambda: 0.75 * ex.problems.b88(),
            {"spin_scaling": True, "exact_exchange": 0.25},
        ),
    ],
)
def test_energies_in_pyscf_are_those_of_libxc(atom, spin, xc, build, options):
    actual = ex.interop.use_in_pyscf(build(), create_solver(atom, spin, "B3LYP"), **options)
    assert actual.kernel() == pytest.approx(create_solver(atom, spin, xc).kernel(), abs=1e-9)


@pytest.mark.parametrize(("atom", "spin"), [("Li 0 0 0; H 0 0 1.5", 0), ("Be 0 0 0; H 0 0 1.3", 1)])
def test_forces_and_excitations_in_pyscf(atom, spin):
    runs = [
        ex.interop.use_in_pyscf(ex.problems.pbe(spin=True), create_solver(atom, spin)),
        create_solver(atom, spin, "PBE,PBE"),
    ]
    forces, responses = [], []
    for mf in runs:
        forces.append(mf.run().nuc_grad_method().kernel())
        responses.append(mf.gen_response(hermi=1)(mf.make_rdm1()))
    np.testing.assert_allclose(*forces, atol=1e-6)
    np.testing.assert_allclose(*responses, atol=1e-5)


def test_a_hybrid_learned_on_atoms_runs_on_a_molecule():
    densities = [ex.interop.pyscf_density(create_solver(atom, xc="PBE,").run()) for atom in ("He", "Be")]
    assert ex.SymbolicFunctional(n, n)(densities[1], densities[1].domain).item() == pytest.approx(4, abs=1e-4)
    truth, floored = ex.problems.pbe_exchange(), ex.problems.floored(n)
    data = sum(
        ex.Dataset(f, f.domain, integrand=truth.integrand(f, f.domain), signature=truth.signature) for f in densities
    )
    square = ex.grad(n).dot(ex.grad(n))
    factor = 1 + F(square / (square + 40 * floored ** sp.Rational(8, 3)))
    model = ex.SymbolicFunctional(ex.problems.lda_exchange().expression * factor, n, networks={F: (6,)})
    ex.fit(model, data, tolerance=1e-6)
    energy = ex.interop.use_in_pyscf(model, create_solver("H 0 0 0; H 0 0 0.74")).kernel()
    assert energy == pytest.approx(create_solver("H 0 0 0; H 0 0 0.74", xc="PBE,").kernel(), abs=1e-5)


@pytest.mark.parametrize(
    ("J", "message"),
    [
        (ex.problems.pbe(), "spin_scaling"),
        (ex.problems.hartree(), "no convolution"),
        (ex.NIF(ex.Signature(("x", "y", "z"))), "no coordinates"),
        (ex.problems.dirichlet(), "three coordinates"),
        (ex.SymbolicFunctional(sp.log(n - 1), n), "not finite|spin_scaling"),
        (ex.SymbolicFunctional(n * tau.diff(x), [n, tau]), "gradient of tau"),
        (ex.SymbolicFunctional(tau, tau), "needs one density"),
        (ex.SymbolicFunctional.from_text("n^2 + t", "n, t", coordinates="x, y, z"), "ambiguous.*tau='t'"),
        (ex.SymbolicFunctional.from_text("a*b + tau", "a, b, tau", coordinates="x, y, z"), "for each density"),
    ],
    ids=range(9),
)
def test_what_pyscf_cannot_run_is_refused(J, message):
    with pytest.raises(ex.ExtremalError, match=message):
        ex.interop.use_in_pyscf(J, create_solver("Li", 1)).kernel()


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyscf.dft", None)
    with pytest.raises(ex.ExtremalError, match=r"pip install '\.\[pyscf\]'"):
        ex.interop.use_in_pyscf(ex.problems.lda_exchange(), None)


@pytest.mark.parametrize(("atom", "spin"), [(WATER, 0), ("N", 3), ("Li", 1), ("H", 1)])
def test_meta_gga_energy_matches_libxc(tpss_exchange, atom, spin):
    actual = ex.interop.use_in_pyscf(tpss_exchange, create_solver(atom, spin), spin_scaling=bool(spin)).kernel()
    assert actual == pytest.approx(create_solver(atom, spin, "TPSS,").kernel(), abs=1e-9)


def test_meta_gga_pairs_each_tau_with_its_spin_by_name():
    J = build_spin_tpss_exchange("tau_down", "n_up", "tau_up", "n_down")
    actual = ex.interop.use_in_pyscf(J, create_solver("Li", 1)).kernel()
    assert actual == pytest.approx(create_solver("Li", 1, "TPSS,").kernel(), abs=1e-9)


def test_meta_gga_forces_and_response_match_libxc(tpss_exchange):
    actual = ex.interop.use_in_pyscf(tpss_exchange, create_solver(LITHIUM_HYDRIDE)).run()
    expected = create_solver(LITHIUM_HYDRIDE, xc="TPSS,").run()
    np.testing.assert_allclose(actual.Gradients().kernel(), expected.Gradients().kernel(), atol=1e-7)
    responses = [mf.gen_response(singlet=True, hermi=1)(expected.make_rdm1()) for mf in (actual, expected)]
    np.testing.assert_allclose(*responses, atol=1e-5)


def test_tau_option_selects_the_kinetic_energy_density():
    """A term c*tau is the one-electron operator c*T."""
    t = sp.Function("t")(x, y, z)
    J = ex.SymbolicFunctional(ex.problems.lda_exchange().expression + t / 10, [t, n])
    expected = create_solver("He", grid_level=3)
    core_hamiltonian = expected.get_hcore() + expected.mol.intor("int1e_kin") / 10
    expected.get_hcore = lambda *arguments: core_hamiltonian
    actual = ex.interop.use_in_pyscf(J, create_solver("He", grid_level=3), tau=t)
    assert actual.kernel() == pytest.approx(expected.kernel(), abs=1e-8)


def test_sampled_tau_integrates_to_the_kinetic_energy():
    mf = create_solver("Li", 1, grid_level=4).run()
    samples = ex.interop.pyscf_density(mf, spin=True, tau=True)
    domain = samples.domain
    kinetic_energies = np.einsum("sab,ab->s", mf.make_rdm1(), mf.mol.intor("int1e_kin"))
    np.testing.assert_allclose(domain.weights @ samples(domain)[0], [2, 1, *kinetic_energies], atol=1e-6)
    # By parts, the integral of -z * d(tau)/dz is that of tau.
    moments = -(domain.weights * domain.points[:, 2]) @ samples(domain, (0, 0, 1))[0]
    np.testing.assert_allclose(moments[2:], kinetic_energies, atol=1e-6)


TRANSFORMS = {
    "copy": lambda mf: mf.copy(),
    "deepcopy": copy.deepcopy,
    "pickle": lambda mf: pickle.loads(pickle.dumps(mf)),
    "newton": lambda mf: mf.newton(),
    "density_fit": lambda mf: mf.density_fit("weigend"),
    "x2c": lambda mf: mf.x2c(),
    "pcm": lambda mf: mf.PCM(),
    "smearing": lambda mf: mf.smearing(sigma=0.01),
    "scanner": lambda mf: mf.as_scanner(),
    "to_rks": lambda mf: mf.to_rks(),
    "to_gks": lambda mf: mf.to_gks(),
    "convert_to_ghf": scf.addons.convert_to_ghf,
    "new_object": lambda mf: create_solver("Li", 1, mf.xc, grid_level=0),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_functional_survives_transform_in_either_order(name):
    J = 0.75 * ex.problems.pbe_exchange()
    transform = TRANSFORMS[name]

    def attach_functional(mf):
        return ex.interop.use_in_pyscf(J, mf, spin_scaling=True, exact_exchange=0.25)

    expected = transform(create_solver("Li", 1, "0.25*HF + 0.75*PBE,", grid_level=0)).kernel()
    attached_first = transform(attach_functional(create_solver("Li", 1, grid_level=0)))
    attached_last = attach_functional(transform(create_solver("Li", 1, "B3LYP", grid_level=0)))
    assert attached_first.kernel() == pytest.approx(expected, abs=1e-8)
    assert attached_last.kernel() == pytest.approx(expected, abs=1e-8)


def test_pickle_runs_in_a_new_process():
    mf = ex.interop.use_in_pyscf(ex.problems.pbe(), create_solver("He"))
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).kernel())"
    output = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(mf), capture_output=True, check=True)
    assert float(output.stdout) == pytest.approx(create_solver("He", xc="PBE").kernel(), abs=1e-9)


def test_latest_assignment_of_a_functional_wins():
    def attach_functional(mf):
        return ex.interop.use_in_pyscf(ex.problems.pbe(), mf)

    expected = create_solver("He", xc="B3LYP").kernel()
    assert attach_functional(create_solver("He")).to_uks("B3LYP").kernel() == pytest.approx(expected, abs=1e-9)
    assert attach_functional(create_solver("He")).set(xc="B3LYP").kernel() == pytest.approx(expected, abs=1e-9)
    wrapped = create_solver("He", xc="B3LYP")
    attach_functional(wrapped.newton())
    assert wrapped.kernel() == pytest.approx(expected, abs=1e-9)
    customized = create_solver("He").define_xc_("B3LYP", "GGA")
    assert attach_functional(customized).kernel() == pytest.approx(create_solver("He", xc="PBE").kernel(), abs=1e-9)


def test_log_output_names_the_functional(tmp_path):
    molecule = gto.M(atom="He", verbose=4, output=str(tmp_path / "log"))
    ex.interop.use_in_pyscf(ex.problems.pbe(), dft.RKS(molecule)).kernel()
    molecule.stdout.close()
    assert "XC functionals = extremal_" in (tmp_path / "log").read_text()


def test_periodic_integrators_match_libxc():
    pbc_dft, pbc_gto = (pytest.importorskip(f"pyscf.pbc.{name}") for name in ("dft", "gto"))
    cell = pbc_gto.M(atom="He 0 0 0", a=3 * np.eye(3), basis="gth-szv", pseudo="gth-pade", mesh=[15] * 3, verbose=0)
    actual = ex.interop.use_in_pyscf(ex.problems.pbe(), pbc_dft.RKS(cell))
    expected = pbc_dft.RKS(cell, xc="PBE")
    assert actual.kernel() == pytest.approx(expected.kernel(), abs=1e-9)
    assert actual.multigrid_numint().kernel() == pytest.approx(expected.multigrid_numint().kernel(), abs=1e-9)


def test_noncollinear_lda_matches_libxc():
    actual = ex.interop.use_in_pyscf(ex.problems.lda_exchange(), create_solver("Li", 1).to_gks(), spin_scaling=True)
    expected = create_solver("Li", 1).to_gks()
    assert actual.set(collinear="ncol").kernel() == pytest.approx(expected.set(collinear="ncol").kernel(), abs=1e-9)
    densities = np.array([[0.3, 0.1], [0.2, 0.4]])
    np.testing.assert_allclose(*(dft.libxc.eval_xc1(mf.xc, densities, 1, 3) for mf in (actual, expected)), atol=1e-12)


def test_paths_that_cannot_reach_the_functional_raise():
    mf = ex.interop.use_in_pyscf(ex.problems.pbe(), create_solver("He"))
    with pytest.raises(ex.ExtremalError, match="libxc's variable"):
        mf._numint.eval_xc(mf.xc, np.ones((4, 3)))
    with pytest.raises(ex.ExtremalError, match="plain string"):
        create_solver("He", xc=mf.xc + ",LYP").kernel()
    with pytest.raises(KeyError, match="EXTREMAL"):
        create_solver("He", xc="0.5*" + mf.xc).kernel()


def compute_excitations(mf, singlet=True):
    return tdscf.TDA(mf).set(singlet=singlet, conv_tol=1e-7).kernel(nstates=3)[0]


def test_singlet_excitations_of_an_unpolarized_functional_match_libxc():
    actual = ex.interop.use_in_pyscf(ex.problems.pbe(), create_solver(WATER)).run()
    expected = create_solver(WATER, xc="PBE").run()
    np.testing.assert_allclose(compute_excitations(actual), compute_excitations(expected), rtol=0, atol=1e-8)


def test_triplet_excitations_need_a_spin_dependence():
    actual = ex.interop.use_in_pyscf(ex.problems.pbe(spin=True), create_solver("He")).run()
    expected = create_solver("He", xc="PBE").run()
    np.testing.assert_allclose(compute_excitations(actual, False), compute_excitations(expected, False), atol=1e-8)
    unpolarized = ex.interop.use_in_pyscf(ex.problems.pbe(), create_solver("He")).run()
    for compute_response in (
        lambda: compute_excitations(unpolarized, False),
        lambda: compute_excitations(unpolarized.to_uks()),
        lambda: tdscf.TDA(unpolarized.to_uks()).get_ab(),
        lambda: unpolarized.stability(external=True),
    ):
        with pytest.raises(ex.ExtremalError, match="one density field"):
            compute_response()


def test_excited_state_forces_match_libxc():
    hydrogen = "H 0 0 0; H 0 0 0.8"
    solvers = [ex.interop.use_in_pyscf(ex.problems.pbe(), create_solver(hydrogen)), create_solver(hydrogen, xc="PBE")]
    np.testing.assert_allclose(*(mf.run().TDA().run(nstates=1).Gradients().kernel() for mf in solvers), atol=1e-6)
