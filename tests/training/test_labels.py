"""Fitting to what real data has: some labels, with gaps, constants and noise, on any points."""

import numpy as np
import pytest
import sympy as sp
import torch

import extremal as ex
from extremal.training.losses import loss_terms
from extremal.training.sampling import Sample

x, a, b, c, k = sp.symbols("x a b c k")
u, v, F = sp.Function("u")(x), sp.Function("v")(x), sp.Function("F")
p = u.diff(x)
UNIT, RING = ex.Interval(0, 1, 16, rule="gauss"), ex.Interval(0, 2 * np.pi, 48, periodic=True)
TRUTH = ex.SymbolicFunctional(2 * u**4 + 3 * p**2, u)
DATA = ex.generate(TRUTH, ex.Chebyshev(5), UNIT, n=30, seed=0)
MASS = ex.SymbolicFunctional(u, u)


def guess(extra=0):
    return ex.SymbolicFunctional(a * u**4 + b * p**2 + extra, u, params={a: 1, b: 1}, trainable=True)


def spoiled(label):
    known = torch.rand(label.shape) < 0.7
    return label.where(known, torch.nan), known


def own_points():
    domains = [ex.Interval(0, 1 + i / 9, 12 + i, rule="gauss") for i in range(6)]
    f = ex.Sampled([DATA.f[i](each)[0] for i, each in enumerate(domains)], domains)
    derivative = [TRUTH.derivative(DATA.f[i], each)[0] + i for i, each in enumerate(domains)]
    return ex.Dataset(f, domains, value=TRUTH(DATA.f[:6], domains), derivative=derivative, up_to_constant=True)


def masked():
    (value, values), (derivative, points) = spoiled(DATA.value), spoiled(DATA.derivative)
    mask = {"value": values, "derivative": points}
    shifted = derivative + torch.randn(30, 1, 1)
    return ex.Dataset(DATA.f, UNIT, value=value, derivative=shifted, mask=mask, up_to_constant=True)


def odd_weights():
    rule = ex.Quadrature(UNIT.points, torch.tensor([0.3, 0, -0.1, 0.2]).repeat(4))
    return ex.Dataset(DATA.f, rule, value=TRUTH(DATA.f, rule), derivative=DATA.derivative + 1, up_to_constant=True)


KINDS = {
    "values": lambda: ex.Dataset(DATA.f, UNIT, value=DATA.value),
    "derivatives": lambda: ex.Dataset(ex.Sampled(DATA.f(UNIT), UNIT), UNIT, derivative=DATA.derivative),
    "masked array": lambda: ex.Dataset(
        DATA.f, UNIT, derivative=np.ma.masked_invalid(spoiled(DATA.derivative)[0].numpy())
    ),
    "masks and constants": masked,
    "own points": own_points,
    "odd weights": odd_weights,
    "joined": lambda: KINDS["values"]()[:2] + KINDS["derivatives"]()[2:4],
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["gauss-newton", "lbfgs"])
def test_constants_are_recovered(kind, method):
    J, data = guess(), KINDS[kind]()
    ex.fit(J, data, method=method)
    assert list(J.params.values()) == pytest.approx([2, 3], abs=1e-6)
    assert ex.evaluate(J, data.split(0.5, seed=0)[0]).worst < 1e-6
    assert ex.evaluate(guess(), data).worst > 0.3


def test_constants_of_any_size():
    truth = ex.SymbolicFunctional(2e-20 * (1e9 * u) ** 2 + 3e15 * (1e-8 * p) ** 2, u)
    J = ex.SymbolicFunctional(a * (1e9 * u) ** 2 + b * (1e-8 * p) ** 2, u, params={a: 0, b: 0}, trainable=True)
    ex.fit(J, ex.generate(truth, ex.Chebyshev(5), UNIT, n=10, seed=0))
    assert list(J.params.values()) == pytest.approx([2e-20, 3e15], rel=1e-6, abs=0)


@pytest.mark.parametrize("method", [ex.Adam(0.05), "lbfgs"], ids=["adam", "lbfgs"])
def test_small_steps_move_constants_of_any_size_in_float32(method):
    form, start = a * 1e50 * u**4 + b * 1e-9 * p**2, {b: 1e9, a: 1e-50}
    J = ex.SymbolicFunctional(form, u, params=start, trainable=True).float()
    ex.fit(J, DATA, method=method, steps=300)
    twin = ex.SymbolicFunctional(form, u, params={a: 1, b: 1}, trainable=True)
    twin.load_state_dict(J.state_dict())
    assert (twin + ex.NIF(J.signature)).params == pytest.approx({a: 2e-50, b: 3e9}, rel=1e-3, abs=0)


def test_a_declared_sign_is_kept():
    size = sp.Symbol("c", positive=True)
    J = ex.SymbolicFunctional(3 * p**2 + 4 * u**4 + size * u**4, u, params={size: 1}, trainable=True)
    ex.fit(J, DATA)
    assert 0 <= J.params[size] < 0.1


def shared_twice():
    nif = ex.NIF(TRUTH.signature, hidden=(2,), symmetry="reflection")
    return nif + guess() - 3 * nif


MODELS = {
    "shared parts": shared_twice,
    "nonlocal NIF": lambda: (
        TRUTH + ex.NIF(TRUTH.signature, hidden=(3,), kernels=[ex.TopHat(0.3, 0.1), ex.learned_kernel(0.4, 2)])
    ),
    "nonlocal hybrid": lambda: ex.SymbolicFunctional(
        p * F(ex.convolve(ex.Gaussian(a), sp.exp(b * u)), p) + a * u**2,
        u,
        params={a: 0.2, b: 0.5},
        trainable=True,
        networks={F: (2,)},
    ),
}


@pytest.mark.parametrize("kind", ["masks and constants", "own points"])
@pytest.mark.parametrize("name", MODELS)
def test_every_jacobian_is_the_slope_of_its_residuals(name, kind):
    model = MODELS[name]()
    weights = list(model.parameters())
    start = torch.nn.utils.parameters_to_vector(weights).detach()
    direction = torch.randn_like(start)
    for term in loss_terms(model, KINDS[kind]()[:3], None, True):
        (batch,), sides = Sample.whole(term).batches(), []
        with torch.no_grad():
            for step in (1e-5, -1e-5, 0):
                for weight, part in zip(
                    weights, (start + step * direction).split([w.numel() for w in weights]), strict=True
                ):
                    weight.copy_(part.view_as(weight))
                sides.append(batch.residuals())
            slope = batch.jacobian() @ direction
        assert (slope - (sides[0] - sides[1]) / 2e-5).norm() < 1e-6 * slope.norm()
        gradients = torch.autograd.grad(batch.residuals().square().sum() / 2, weights, materialize_grads=True)
        assert torch.nn.utils.parameters_to_vector(gradients) @ direction == pytest.approx(
            (slope * sides[2]).sum().item()
        )


def test_a_width_and_an_exponent_are_learned():
    form = u * ex.convolve(ex.TopHat(a), u**b)
    data = ex.generate(
        ex.SymbolicFunctional(form, u, params={a: 0.4, b: 1.5}), ex.Chebyshev(4).positive(), UNIT, n=8, seed=0
    )
    J = ex.SymbolicFunctional(form, u, params={a: 0.3, b: 1}, trainable=True)
    ex.fit(J, data)
    assert list(J.params.values()) == pytest.approx([0.4, 1.5], abs=1e-6)


def test_ranges_are_those_of_the_inputs_as_trained():
    smooth = ex.convolve(a * ex.Gaussian(0.1), u)
    data = ex.generate(ex.SymbolicFunctional(smooth**2, u, params={a: 5}), ex.Chebyshev(3), UNIT, n=9, seed=0)
    J = ex.SymbolicFunctional(smooth**2 + 1e-9 * F(smooth), u, params={a: 1}, trainable=a, networks={F: (2,)})
    J.networks.requires_grad_(False)
    ex.fit(J, data)
    ends = torch.stack(ex.SymbolicFunctional(smooth, u, params=J.params).integrand(data.f, UNIT).aminmax())
    assert J.params[a] > 4
    torch.testing.assert_close((J.networks[F].seen[0], J.experience.overall[0]), (ends, ends))


def test_a_shared_network_keeps_to_what_it_has_seen():
    J = ex.SymbolicFunctional(2 * u**4 + F(p), u, networks={F: (6,)})
    ex.fit(J, DATA, tolerance=1e-5)
    other = ex.SymbolicFunctional(F(p / 100), u, networks={F: J.networks["F"]})
    assert ex.minimize(other, UNIT, boundary={0: 0, 1: 100}).value == pytest.approx(3, abs=1e-3)
    with pytest.raises(ex.ConvergenceError, match="Input 1 of F"):
        ex.minimize(other, UNIT, boundary={0: 0, 1: 1000})


def test_minimize_refuses_what_the_labels_leave_open():
    J, ends = guess(), {0: 0.1, 1: 0.3}
    ex.fit(J, ex.Dataset(DATA.f, UNIT, derivative=DATA.derivative, up_to_constant=True))
    assert J.trained_on == ("derivative up to a constant",)
    for options, message in [
        ({"constraints": [(MASS, 0.2)]}, "free end"),
        ({"boundary": ends}, "integral of u"),
        ({"boundary": ends, "constraints": [(ex.SymbolicFunctional(u**2, u), 0.2)]}, "integral of u"),
    ]:
        with pytest.raises(ex.ExtremalError, match=message):
            ex.minimize(J - MASS, UNIT, **options)
    with pytest.raises(ex.ExtremalError, match="determine its value"):
        ex.minimize(TRUTH, UNIT, constraints=[(J, 1)])
    with pytest.raises(ex.ExtremalError, match="drift"):
        ex.flow(J, RING, start=0.1, times=1)
    held = {"boundary": ends, "constraints": [(2 * MASS, 0.5)]}
    assert ex.minimize(J, UNIT, **held).value == pytest.approx(ex.minimize(TRUTH, UNIT, **held).value)

    level = ex.Chebyshev(4).positive().normalized(1).sample(UNIT, 5, 0)
    ex.fit(J, ex.Dataset(level, UNIT, value=TRUTH(level, UNIT)))
    with pytest.raises(ex.ExtremalError, match="integral of u"):
        ex.minimize(J, UNIT, boundary=ends)
    ex.fit(J, KINDS["values"]())
    assert J.trained_on == ("value", "derivative up to a constant")
    assert ex.minimize(J, UNIT, boundary={0: 0.1}).value == pytest.approx(
        ex.minimize(TRUTH, UNIT, boundary={0: 0.1}).value
    )


@pytest.mark.parametrize(
    ("symmetry", "noise", "bound"), [("translation", 0, 1e-4), ("translation", 0.01, 0.1), (None, 0, None)]
)
def test_a_hundred_values(symmetry, noise, bound):
    domain = ex.Interval(-1, 1, 8)
    train, test = ex.generate(ex.SymbolicFunctional(u**3, u), ex.Polynomials(3), domain, n=200, seed=0).split(0.5)
    model = ex.NIF(train.signature, symmetry=symmetry)
    report = ex.fit(model, ex.Dataset(train.f, domain, value=train.value + noise * torch.randn(100)), tolerance=1e-7)
    if bound:
        assert max(ex.evaluate(model, test).derivative, report.uncertainty) < bound
    else:  # a cubic Legendre polynomial times u integrates to zero on all of them
        assert "do not determine the FD" in repr(report)


@pytest.mark.parametrize(("points", "noise"), [(11, 0), (100, 1e-3)], ids=["coarse", "noisy"])
def test_poor_samples_are_refused_for_the_order_that_needs_them(points, noise):
    grid = ex.Interval(0, 1, points, rule="uniform")
    exact = ex.generate(TRUTH, ex.GaussianRandomField(0.2), grid, n=10, seed=0)
    data = ex.Dataset(
        ex.Sampled(exact.f(grid) + noise * torch.randn(10, points, 1), grid), grid, derivative=exact.derivative
    )
    with pytest.raises(ex.ExtremalError, match=r"u_xx only to about .* too coarse or too noisy"):
        ex.fit(model := ex.NIF(data.signature), data)
    assert not model.fitted
    assert not ex.fit(ex.NIF(data.signature, order=0), data, steps=1).notes


def test_a_loader_yields_masks_and_own_points():
    batch = next(iter(torch.utils.data.DataLoader(data := masked(), batch_size=4)))
    assert torch.equal(batch["mask"]["derivative"], data.mask["derivative"][:4])
    assert batch["derivative"].isfinite().all()
    (batch,) = torch.utils.data.DataLoader(KINDS["joined"](), batch_size=4)
    assert batch["mask"]["value"].tolist() == [True, True, False, False]
    assert own_points()[4]["f"].shape == own_points().derivative[4].shape == (16, 1)


def waves(times):
    """Two decaying or travelling waves, by their rates."""
    t, angle = torch.as_tensor(times).double()[:, None], RING.points.T
    return lambda rate: sum((1j * n * angle + rate(n) * t).exp().real for n in (1, 2))


@pytest.mark.parametrize(
    ("dynamics", "rate"),
    [
        ("gradient", lambda n: -(n**2)),
        ("conserved", lambda n: -(n**4)),
        ("hamiltonian", lambda n: 1j * n**3),
        (-0.5, lambda n: -(n**2) / 2),
        (ex.FourierSymbol(-1 / (1 + k**2), k), lambda n: -(n**2) / (1 + n**2)),
    ],
    ids=["gradient", "conserved", "hamiltonian", "number", "symbol"],
)
def test_a_trajectory_gives_the_fd(dynamics, rate):
    times = np.linspace(0, 0.5, 41) ** 1.2
    data = ex.Dataset.from_trajectory(waves(times)(rate), RING, times, dynamics=dynamics)
    assert data.up_to_constant == (dynamics in ("conserved", "hamiltonian"))
    assert ex.evaluate(ex.problems.dirichlet(), data).derivative < 1e-6


def test_trajectories_between_walls_and_of_two_fields():
    grid, times = ex.Interval(0, np.pi, 60, rule="uniform"), torch.linspace(0, 1, 31).double()
    for dynamics, values in [
        ("conserved", grid.points.T.cos() * (-times[:, None]).exp()),
        ("hamiltonian", (grid.points.T + times[:, None]).cos()),
    ]:
        data = ex.Dataset.from_trajectory(values, grid, times, dynamics=dynamics)
        assert ex.evaluate(ex.problems.dirichlet(), data).derivative < 1e-6
    phase = RING.points.T - times[:, None]
    data = ex.Dataset.from_trajectory(
        torch.stack([phase.cos(), phase.sin()], 2), RING, times, dynamics=[[0, 1], [-1, 0]]
    )
    assert ex.evaluate(ex.SymbolicFunctional((p**2 + v.diff(x) ** 2) / 2, [u, v]), data).derivative < 1e-8


def test_a_run_that_comes_to_rest_or_starts_from_noise():
    times = np.linspace(0, 30, 601)
    resting = ex.Dataset.from_trajectory(1 + waves(times)(lambda n: -(n**2)), RING, times, dynamics="gradient")
    assert resting.mask["derivative"][8:100].all()
    rough = waves(times[:30])(lambda n: -(n**2)).index_add(0, torch.tensor(0), torch.randn(1, 48).double() / 10)
    J = ex.SymbolicFunctional(a * p**2, u, params={a: 0}, trainable=a)
    ex.fit(J, ex.Dataset.from_trajectory(rough, RING, times[:30], dynamics="gradient"))
    assert J.params[a] == pytest.approx(0.5, rel=2e-3)


def test_masked_points_do_not_count_as_seen():
    model, small = ex.NIF(DATA.signature), DATA.f(UNIT).abs() < 0.3
    ex.fit(model, ex.Dataset(DATA.f, UNIT, derivative=DATA.derivative, mask=small), steps=0)
    assert model.ranges[model.channels[0]] == pytest.approx((-0.33, 0.33), abs=0.01)


def test_a_noisy_trajectory_needs_smoothing():
    times = np.linspace(0, 1, 101)
    values = waves(times)(lambda n: -(n**2)) + 0.01 * torch.randn(101, 48)
    with pytest.raises(ex.ExtremalError, match="smooth=True"):
        ex.Dataset.from_trajectory(values, RING, times, dynamics="gradient")
    J = ex.SymbolicFunctional(a * p**2, u, params={a: 0}, trainable=a)
    ex.fit(J, data := ex.Dataset.from_trajectory(values, RING, times, dynamics="gradient", smooth=True))
    assert 1e-3 < data.f.uncertainty(2) < 0.05
    assert J.params[a] == pytest.approx(0.5, rel=0.02)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: ex.Dataset(DATA.f, UNIT, derivative=DATA.derivative.index_fill(1, torch.tensor(5), torch.nan)),
            "sample 0 at point 5",
        ),
        (lambda: ex.Dataset(DATA.f, UNIT, value=DATA.value, mask={"derivative": 1}), "no such label"),
        (lambda: ex.Dataset(DATA.f, UNIT, value=DATA.value, mask=DATA.value), "True where"),
        (lambda: ex.Dataset(DATA.f, UNIT, derivative=DATA.derivative, mask=np.ones(7)), "has shape"),
        (lambda: ex.fit(guess(), ex.Dataset(DATA.f, UNIT, value=DATA.value, mask=np.zeros(30))), "no labels"),
        (lambda: ex.Dataset(DATA.f[:2], [UNIT, RING], derivative=DATA.derivative[:2]), "Function 1"),
        (lambda: ex.Dataset(DATA.f, [UNIT, UNIT]), "2 domains for 30"),
        (lambda: guess() + guess(), "in two parts"),
        (lambda: ex.SymbolicFunctional(c * p**2, u, given=c)(x, UNIT, {c: x}), "it varies"),
        (lambda: masked() + DATA, "alike"),
        (lambda: ex.SymbolicFunctional(a * u, u, params={a: 1}, trainable=[b]), "start from"),
        (lambda: ex.SymbolicFunctional(F(u) + F(u, p), u, networks=F), "same number"),
        (
            lambda: ex.SymbolicFunctional(
                F(u), u, networks={F: torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.ReLU())}
            ),
            "ReLU",
        ),
        (lambda: ex.Dataset.from_trajectory(np.ones((9, 48)), RING, range(8), dynamics="gradient"), "8 times for 9"),
        (lambda: ex.Dataset.from_trajectory(np.ones((9, 48)), RING, range(9), dynamics="wave"), "dynamics must be"),
        (lambda: ex.Dataset.from_trajectory(np.ones((9, 48)), RING, range(9), dynamics=0), "inverse"),
        (
            lambda: ex.Dataset.from_trajectory(np.ones((48, 9)).cumsum(1).T, RING, range(9), dynamics="conserved"),
            "integral changes",
        ),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ex.ExtremalError, match=message):
        call()
