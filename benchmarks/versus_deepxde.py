"""A physics-informed DeepONet for `-u'' + c u^3 = k f` with cubic f, against DeepXDE's ZCS mode, in float32."""

import contextlib
import io
import os
import time

import numpy as np
import torch
from scipy.integrate import solve_bvp
from setups import s, u, x

import extremal as ex

os.environ["DDE_BACKEND"] = "pytorch"
import deepxde as dde

SENSORS, LINE, CUBICS = np.linspace(0, 1, 10)[:, None], ex.Interval(0, 1, 100, rule="uniform"), ex.Polynomials(4)
POINTS, TEST = LINE.points.numpy(), CUBICS.sample(LINE, 100, seed=99)


def exact(f, c, k):
    def equation(t, y):
        return np.stack([y[1], c * y[0] ** 3 - k * f(t).flatten().numpy()])

    return solve_bvp(equation, lambda a, b: [a[0], b[0]], POINTS[:, 0], np.zeros((2, 100)), tol=1e-9).sol(POINTS[:, 0])[
        0
    ]


def ours(c, k, hidden, basis, n):
    model = ex.operators.DeepONet(1, 1, 1, sensors=SENSORS, hidden=hidden, basis=basis)
    physics = ex.Physics(-u.diff(x, 2) + c * u**3 - k * s, LINE, given={s: CUBICS}, boundary={"all": 0}, n=n)
    ex.fit(model, physics, progress=False)
    return model, model(SENSORS, TEST(SENSORS), LINE)[..., 0].detach().numpy()


def theirs(c, k, hidden, basis, n):
    """L-BFGS for 1,000 steps, as in its own example."""

    def residual(zcs, v, f):
        return -dde.zcs.LazyGrad(zcs, v).compute((2,)) + c * v**3 - k * f

    line = dde.geometry.Interval(0, 1)
    ends = dde.icbc.DirichletBC(line, lambda _: 0, lambda _, on_boundary: on_boundary)
    pde = dde.data.PDE(line, residual, ends, num_domain=100, num_boundary=2)
    data = dde.zcs.PDEOperatorCartesianProd(pde, dde.data.PowerSeries(N=4), SENSORS, n)
    network = dde.nn.DeepONetCartesianProd([10, *hidden, basis], [1, 32, 32, basis], "tanh", "Glorot normal")
    dde.optimizers.set_LBFGS_options(maxiter=1000)
    model = dde.zcs.Model(data, network)
    with contextlib.redirect_stdout(io.StringIO()):
        model.compile("L-BFGS")
        model.train()
    inputs = (torch.as_tensor(each).float() for each in (TEST(SENSORS)[..., 0], POINTS))
    return network, network(tuple(inputs)).detach().numpy()


torch.optim.AdamW([torch.zeros(1)])  # its first use imports for seconds
for c, k, sizes in [
    (0, 1, [((32, 32), 32, 100)]),
    (1, 30, [((32, 32), 32, 100), ((256, 256), 32, 100), ((256, 256), 32, 500)]),
]:
    truth = np.stack([exact(TEST[i], c, k) for i in range(len(TEST))])
    for size in sizes:
        print("c = {}, k = {}; hidden {}, {} basis functions, {} functions".format(c, k, *size))
        for side in (ours, theirs):
            dde.config.set_random_seed(0)
            start, (model, found) = time.perf_counter(), side(c, k, *size)
            seconds, error = time.perf_counter() - start, np.linalg.norm(found - truth) / np.linalg.norm(truth)
            weights = sum(weight.numel() for weight in model.parameters())
            print(f"  {side.__name__:7} {error:.1e} in {seconds:5.2f} s, with {weights} weights", flush=True)
