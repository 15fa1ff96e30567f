"""One full-batch step on the integrand and the FD: the paper's 3x64 network on 253,440 points, in float32."""

import statistics
import timeit

import jax
import jax.numpy as jnp
import torch
from setups import paper_data

import extremal as ex

DEVICE, ROUNDS, STEPS = "cuda" if torch.cuda.is_available() else "cpu", 5, 4
train, _ = paper_data("J1", "polynomials", seed=0)
model = ex.NIF(train.signature, hidden=(64, 64, 64), activation=torch.nn.GELU, scaling=False, dtype=torch.float32)
jets = [train.f(train.domain, order) for order in range(3)]
columns = [train.domain.points.expand(len(train), -1, -1), *jets, train.integrand[..., None], train.derivative]
shares = (train.domain.shares / len(train)).expand(len(train), -1)[..., None]
table = jnp.array(torch.cat([*columns, shares], -1).flatten(0, 1).float().numpy())
start = [[jnp.array(each.detach().numpy().T) for each in layer.parameters()] for layer in model.network.layers]


def network(weights, z):
    for matrix, bias in weights[:-1]:
        z = jax.nn.gelu(z @ matrix + bias, approximate=False)
    return (z @ weights[-1][0] + weights[-1][1])[0]


def point_loss(weights, row):
    """The total derivative is one forward pass over the gradient."""
    both = jax.value_and_grad(lambda z: network(weights, z))
    (integrand, slopes), (_, changes) = jax.jvp(both, (row[:3],), (jnp.stack([1.0, row[2], row[3]]),))
    return row[6] * ((integrand - row[4]) ** 2 + (slopes[1] - changes[2] - row[5]) ** 2)


whole = jax.value_and_grad(lambda weights, rows: jax.vmap(point_loss, (None, 0))(weights, rows).sum())


def in_chunks(weights, rows):
    parts = jax.lax.map(lambda part: whole(weights, part), rows.reshape(-1, 2560, 7))
    return jax.tree.map(lambda each: each.sum(0), parts)


def by_jax(step):
    """Without the optimiser's own work, and like ours, the mean of the steps after the first."""
    return statistics.mean(
        timeit.repeat(lambda: jax.block_until_ready(step(start, table)), number=1, repeat=1 + STEPS)[1:]
    )


def fit(steps):
    options = {"relative": False, "steps": steps, "device": DEVICE, "progress": False}
    return ex.fit(model, train, method=ex.Adam(1e-3, batch=None, decay=False), **options)


sides = {"jitted JAX": jax.jit(whole), "jitted JAX, in chunks of 2,560": jax.jit(in_chunks)}
ours = fit(0).best.loss
for step in sides.values():
    assert abs(float(step(start, table)[0]) / ours - 1) < 1e-2, "The two sides do not work out the same loss."
fit(1)
rounds = [[(fit(1 + STEPS).seconds - fit(1).seconds) / STEPS, *map(by_jax, sides.values())] for _ in range(ROUNDS)]
mine, *others = map(statistics.median, zip(*rounds, strict=True))
print(f"fit, on {DEVICE}: {mine:.3f} s a step")
for name, seconds in zip(sides, others, strict=True):
    print(f"{name}, on {jax.default_backend()}: {seconds:.3f} s, so ours is {seconds / mine:.2f} times as fast")
