"""What a NIF promises by construction, whatever its weights."""

import pytest
import sympy as sp
import torch

import extremal as ex
from extremal.functionals.invariants import evaluate

x, y, z = axes = sp.symbols("x y z")
FUNCTIONS = [sp.sin(x + 2 * y * z) + x * y**2, sp.exp(x * y - z / 2) + x * z, sp.cos(x - y) + z * x**2]
TURN = sp.rot_axis1(0.7) * sp.rot_axis3(1.1)
MOVES = {
    "translation": sp.eye(3),
    "reflection": sp.diag(1, -1, 1),
    "rotation": TURN * sp.diag(-1, 1, 1),
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize("symmetry", [None, *MOVES])
def test_the_integrand_moves_with_the_functions(symmetry, move):
    model = ex.NIF(
        ex.Signature(("x", "y", "z"), ("u", "v"), "s"), order=2, given_order=1, symmetry=symmetry, hidden=(4,)
    )
    image, point = MOVES[move] * sp.Matrix(axes) + sp.ones(3, 1) / 5, [0.1, 0.3, -0.2]

    def integrand(functions, at):
        return model.integrand(functions[:2], ex.Quadrature([list(map(float, at))], [1]), {"s": functions[2]})

    moved = integrand([f.xreplace(dict(zip(axes, image, strict=True))) for f in FUNCTIONS], point)
    there = integrand(FUNCTIONS, image.subs(dict(zip(axes, point, strict=True))))
    promised = symmetry is not None and list(MOVES).index(move) <= list(MOVES).index(symmetry)
    assert torch.allclose(moved, there, rtol=0, atol=1e-12) == promised


@pytest.mark.parametrize(("dim", "symmetry", "lost"), [(2, "reflection", 0), (2, "rotation", 1), (3, "rotation", 3)])
def test_invariants_lose_only_the_angles(dim, symmetry, lost):
    model = ex.NIF(ex.Signature(tuple("xyz"[:dim]), ("u", "v")), order=2, symmetry=symmetry, hidden=())
    point = torch.randn(len(model.features), dtype=torch.float64)
    jacobian = torch.func.jacrev(lambda values: torch.stack(evaluate(model.polynomials, values)))(point)
    assert torch.linalg.matrix_rank(jacobian) == len(point) - lost


@pytest.mark.parametrize("symmetry", [None, "reflection", "rotation"])
def test_convex_in_the_fields_for_any_weights(symmetry):
    signature = ex.Signature(("x", "y"), ("u", "v"), "s")
    model = ex.NIF(signature, given_order=1, symmetry=symmetry, convex=True, kernels=ex.Gaussian(0.1), hidden=(5, 4))
    for weight in model.parameters():
        weight.data.normal_()
    varied = [n for n, feature in enumerate(model.features) if feature.function in model.channels]
    points = 2 * torch.randn(50, len(model.features), dtype=torch.float64)
    hessians = torch.vmap(torch.func.hessian(lambda values: model.density(*values[:, None])[0]))(points)
    assert (torch.linalg.eigvalsh(hessians[:, varied][:, :, varied]) > 0).all()
    assert (torch.linalg.eigvalsh(hessians) < 0).any()


def test_a_convex_model_learns_a_load():
    J, domain = ex.problems.poisson(), ex.Interval(0, 1, 16)
    data = ex.generate(J, ex.Chebyshev(4), domain, given={"s": ex.Chebyshev(3)}, n=60, seed=0)
    model = ex.NIF(J.signature, symmetry="reflection", convex=True, hidden=(4,))
    print(ex.fit(model, data, tolerance=1e-3))
    best = ex.minimize(model, domain, given={"s": 0.5}, boundary={"all": 0})
    assert best([0.5]).item() == pytest.approx(1 / 16, abs=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"symmetry": "scaling"}, "symmetry must be"),
        ({"symmetry": "rotation", "order": 3}, "second derivatives"),
        ({"symmetry": "reflection", "kernels": ex.Shift(1, 0)}, "breaks"),
        ({"symmetry": "rotation", "kernels": sp.exp(-(x**2) - 2 * y**2)}, "breaks"),
        ({"kernels": [ex.learned_kernel(1)] * 2}, "twice"),
        ({"kernels": [ex.learned_kernel(1), ex.learned_kernel(2)]}, "share their weights"),
        ({"kernels": [0.1]}, "For a width"),
        ({"kernels": ex.Gaussian(z)}, "unknown z"),
        ({"convex": True, "network": torch.nn.Linear(5, 1)}, "not both"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ex.ExtremalError, match=message):
        ex.NIF(ex.Signature(("x", "y")), **options)
