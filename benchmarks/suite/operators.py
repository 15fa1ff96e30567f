"""Neural operators, in float32. `fno_speed.py`, `gno_speed.py` and `versus_deepxde.py` set them against their peers."""

import sympy as sp
import torch
from scipy import sparse
from scipy.sparse.linalg import spsolve

import extremal as ex
from suite.harness import case, products
from suite.setups import ROD, data, side, x

PRODUCTS = "its matrix products"
GRID = ex.Box([(0, 1), (0, 2)], (13, 17), rule="uniform")
OPERATORS = {
    "FNO": {"modes": 6},
    "GNO": {},
    "LowRankNO": {},
    "DenseNO": {},
    "BelNet": {},
    "DeepONet": {"sensors": GRID},
    "MIONet": {"sensors": GRID},
    "PODDeepONet": {"sensors": GRID, "queries": GRID},
}


@case("{}, a training step", 29, 290, "functions", floor=PRODUCTS, each={k: (k, v) for k, v in OPERATORS.items()})
def step(name, options, n):
    model, (u, v) = getattr(ex.operators, name)(2, 2, 2, **options), torch.randn(2, n, len(GRID), 2)
    ex.fit(model, ex.OperatorDataset(GRID, u, GRID, v), steps=0, method="adam", progress=False)

    def ours():
        (model(GRID, u, GRID) - v).square().mean().backward()

    return ours, products(ours, torch.float32)


@case("FNO, inference in 3-D, float64", 2000, 200_000, "points", floor=PRODUCTS)
def inference(points):
    box, model = ex.Box([(0, 1)] * 3, side(points, 3), rule="uniform"), ex.operators.FNO(3, 1, 1, modes=5).double()
    u = torch.randn(2, len(box), 1).double()
    ours = torch.no_grad()(lambda: model(box, u, box))
    return ours, products(ours)


@case("`fit` of an FNO, 50 steps", 33, 330, "points", floor="the same steps in a loop")
def adam(points):
    train = ex.problems.poisson_data(200, 0, points=points)

    def plain():
        optimiser = torch.optim.AdamW((model := ex.operators.FNO(1, 1, 1)).parameters(), fused=True)
        for index in torch.randint(200, (50, 32)):
            optimiser.zero_grad()
            (model(train.x, train.u[index], train.y) - train.v[index]).square().mean().backward()
            optimiser.step()

    return lambda: ex.fit(ex.operators.FNO(1, 1, 1), train, steps=50, progress=False), plain


def decompositions(n):
    features = torch.randn(n, 560).double()
    return lambda: (torch.linalg.svd(features, full_matrices=False), torch.linalg.svd(features[:, :97], False))


@case(
    "`LeastSquares`, on {}",
    300,
    10_000,
    "functions",
    floor="an SVD of each side",
    each={"data": (0,), "`Physics`": (1,)},
)
def least_squares(physics, n):
    u, s, line = sp.Function("u")(x), sp.Function("s")(x), ex.Interval(0, 1, 47, rule="uniform")
    train = ex.problems.poisson_data(n, 0, points=47)
    if physics:
        train = ex.Physics(u.diff(x, 2) - x * u + s, line, given={s: ex.Chebyshev(7)}, boundary={"all": 0}, n=n)
    return (
        lambda: ex.fit(ex.operators.DeepONet(1, 1, 1, sensors=line), train, method="least-squares", progress=False),
        decompositions(n),
    )


@case("`OperatorFunctional`'s FD", 3, 3000, "functions", floor=PRODUCTS)
def functional(n):
    J, test = ex.OperatorFunctional(ex.operators.FNO(1, 1, 1), ex.Signature()).requires_grad_(False), data(ROD, n)
    forward = products(torch.no_grad()(lambda: J(test.f, test.domain)), torch.float32)
    return lambda: J.derivative(test.f, test.domain), lambda: (forward(), forward())


def transforms(shape, count):
    values = torch.randn(shape).double()
    return lambda: [torch.fft.irfftn(torch.fft.rfftn(values, dim=(1, 2)), dim=(1, 2)).sum() for _ in range(count)]


@case("`burgers_data`", 3, 300, "pairs", floor="the FFTs of 60 steps of four stages")
def burgers(n):
    return lambda: ex.problems.burgers_data(n, 0, points=97), transforms((n, 1, 1024), 240)


@case("`navier_stokes_data`", 2, 40, "pairs", floor="the FFTs of 32 steps of four stages")
def navier_stokes(n):
    return lambda: ex.problems.navier_stokes_data(n, 0, points=48), transforms((2 * n, 48, 48), 128)


@case("`darcy_data`", 3, 100, "pairs", floor="`spsolve`")
def darcy(n):
    line = sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(35, 35))
    matrix = sparse.kronsum(line, line, "csc")
    return lambda: ex.problems.darcy_data(n, 0, points=37), lambda: [
        spsolve(matrix, matrix.diagonal()) for _ in range(n)
    ]
