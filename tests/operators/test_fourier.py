import numpy as np
import pytest
import torch

import extremal as ex
from extremal.domains.stencils import at_points, on_grid, stencil
from extremal.operators import FNO
from extremal.operators.sites import read_sites


@pytest.mark.parametrize(
    ("shape", "modes"),
    [
        ((13,), 4),
        ((8,), 9),
        ((7, 12), (3, 5)),
        ((6, 5), 7),
        ((5, 8, 7), (2, 3, 4)),
        ((257,), 120),
        ((210, 6), (101, 2)),
    ],
)
@pytest.mark.parametrize("periodic", [True, False])
def test_a_layer_is_a_dense_sum_over_its_frequencies(shape, modes, periodic):
    domain = ex.Box([(1, 3), (0, 1), (-1, 4)][: len(shape)], shape, rule="uniform", periodic=periodic)
    model, sites = FNO(len(shape), 1, 1, modes=modes, width=2, padding=0.3).double(), read_sites("x", domain)
    h, kernel = torch.randn(len(domain), 3, 2).double(), model.kernels[0]
    found = kernel(h, (model._transform(sites, model.frame_of(sites)), None), torch.zeros_like(h))

    lengths = np.diff(domain.bounds)[:, 0] * (1 if periodic else 1.3)
    top = np.broadcast_to(modes, len(shape))
    numbers = np.stack(np.meshgrid(*(np.arange(1 - m, m) for m in top[:-1]), np.arange(top[-1]), indexing="ij"), -1)
    numbers = numbers.reshape(-1, len(shape))
    resolved = (2 * np.abs(numbers) * [float(axis[1] - axis[0]) for axis in domain.axes] < lengths - 1e-9).all(1)
    waves = np.exp(2j * np.pi * (domain.points.numpy() / lengths) @ numbers.T)
    matrices = torch.complex(*kernel.weight.detach()).flatten(0, -3).numpy()
    spectrum = np.einsum("nk,nbc->kbc", waves.conj() * domain.weights.numpy()[:, None], h.numpy()) / lengths.prod()
    expected = np.einsum("nk,kbc->nbc", waves * resolved * (1 + (numbers[:, -1] > 0)), spectrum @ matrices).real
    np.testing.assert_allclose(found.detach(), expected, atol=1e-12)


def test_without_positions_it_commutes_with_shifts():
    points, u = torch.cartesian_prod(torch.arange(7.0), torch.arange(10.0)), torch.randn(2, 7, 10)
    model = FNO(2, 1, 1, periodic=True, positions=False, width=4)
    before, after = (model(points, each, points).view_as(u) for each in (u, u.roll((2, 3), (1, 2))))
    torch.testing.assert_close(before.roll((2, 3), (1, 2)), after)
    torch.testing.assert_close(model(points, u, points + torch.tensor([7, -20])).view_as(u), before)


def test_modes_that_training_never_saw_do_not_act_on_a_finer_grid():
    coarse, fine = (ex.Interval(0, 1, n, periodic=True) for n in (16, 64))
    f, model = ex.Fourier(3).sample(coarse, 200, seed=0), FNO(1, 1, 1, modes=30, width=8, depth=2)
    ex.fit(model, ex.OperatorDataset(coarse, f(coarse), coarse, f(coarse, 1)), method=ex.Adam(1e-2), steps=300)
    assert ex.evaluate(model, ex.OperatorDataset(fine, f(fine), fine, f(fine, 1))).output < 0.05
    assert not model.kernels[0].weight[:, 8:].any()


def test_each_sample_may_have_its_own_grid():
    model, x, u = FNO(1, 1, 1, width=4), torch.linspace(0, 1, 9)[:, None] + torch.rand(3, 1, 1), torch.randn(3, 9)
    torch.testing.assert_close(model(x, u, x)[1], model(x[1], u[1:2], x[1])[0])


def test_stencils_are_exact_to_degree_five():
    x, y, at = torch.rand(9).double().sort().values, torch.arange(7.0).double(), torch.rand(4).double()
    values = (x[:, None] ** 5 * y**3)[None, ..., None]
    expected = 20 * at[:, None] ** 3 * 3 * at**2
    torch.testing.assert_close(on_grid(values, [stencil(x, None, at, 2), stencil(y, None, at, 1)]).view(4, 4), expected)
    scattered = at_points(values, [stencil(x, None, at[None], 2), stencil(y, None, at[None], 1)])
    torch.testing.assert_close(scattered.flatten(), expected.diagonal())


@pytest.mark.parametrize("bare", [True, False])
def test_the_same_points_give_the_same_answer_with_or_without_their_domain(bare):
    line, u, model = ex.Interval(0, 1, 9, rule="uniform"), torch.randn(2, 9), FNO(1, 1, 1, width=4)
    ex.fit(model, ex.OperatorDataset(line.points if bare else line, u, line, u), steps=0)
    torch.testing.assert_close(model(line.points, u, line), model(line, u, line))


def test_a_periodic_grid_may_repeat_its_end():
    ring, u, model = ex.Interval(0, 1, 8, periodic=True), torch.randn(2, 8), FNO(1, 1, 1, width=4)
    ex.fit(model, ex.OperatorDataset(ring, u, ring, u), steps=0)
    torch.testing.assert_close(model(torch.linspace(0, 1, 9), u[:, torch.arange(9) % 8], ring), model(ring, u, ring))


def test_coordinates_far_from_zero():
    x, u, model = torch.linspace(0, 600, 9).double(), torch.randn(2, 9), FNO(1, 1, 1, width=4)
    torch.testing.assert_close(model(1.7e9 + x, u, 1.7e9 + x / 2), model(x, u, x / 2))
