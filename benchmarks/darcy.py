"""Small Darcy flow, trained at 16x16 and tested at 16x16 and 32x32, against neuraloperator's FNO of the same size.

The data is by the NeuralOperator developers (MIT licence), in their repository neuraloperator/neuraloperator.
Both sides train on it and its images under the square's symmetries, with an H1 loss. Errors are means over the samples.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from neuralop import H1Loss
from neuralop.models import FNO

import extremal as ex

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="with darcy_train_16.pt, darcy_test_16.pt and darcy_test_32.pt")
folder = parser.parse_args().folder
WIDTH, MODES, BATCH, RATE, DECAY = 24, 8, 16, 2e-2, 0.05  # chosen on 150 of the training samples
STEPS, THEIR_STEPS = 2200, 3200


def load(name):
    arrays = torch.load(folder / f"darcy_{name}.pt", weights_only=True)
    return arrays["x"].float(), arrays["y"]


def images(values):
    """The grid holds only one of each pair of edges, so a flip is followed by a shift of one cell."""
    for axis in (1, 2):
        values = torch.cat([values, values.flip(axis).roll(1, axis)])
    return torch.cat([values, values.mT])


def grid(values):
    return torch.cartesian_prod(*(torch.arange(n) / n for n in values.shape[1:]))


@torch.no_grad()
def errors(predict):
    return [float(((predict(a).view_as(u) - u).norm(dim=(1, 2)) / u.norm(dim=(1, 2))).mean()) for a, u in TESTS]


def ours(seed):
    torch.manual_seed(seed)
    start, model = time.perf_counter(), ex.operators.FNO(2, 1, 1, modes=MODES // 2 + 1, width=WIDTH)
    data, method = ex.OperatorDataset(grid(A), A, grid(A), U), ex.Adam(RATE, BATCH, weight_decay=DECAY)
    ex.fit(model, data, method=method, weights={"gradient": 1}, relative="each", steps=STEPS, seed=seed, progress=False)
    return time.perf_counter() - start, *errors(lambda a: model(grid(a), a, grid(a)))


def theirs(seed):
    """Its best error at 16x16, of those after every 100 steps, and the time to reach it. Testing is not timed."""
    torch.manual_seed(seed)
    model, loss = FNO((MODES, MODES), 1, 1, WIDTH, use_channel_mlp=False), H1Loss(d=2)
    optimiser = torch.optim.AdamW(model.parameters(), 1e-2, weight_decay=1e-4)
    schedule, history, seconds = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, THEIR_STEPS), [], 0
    (mean_a, deviation_a), (mean_u, deviation_u) = ((each.mean(), each.std()) for each in (A, U))

    def predict(a):
        return model((a[:, None] - mean_a) / deviation_a) * deviation_u + mean_u

    for step, batch in enumerate(torch.cat([torch.randperm(len(A)) for _ in range(9)]).split(BATCH)[:THEIR_STEPS], 1):
        start = time.perf_counter()
        optimiser.zero_grad()
        loss(predict(A[batch]), U[batch, None]).backward()
        optimiser.step()
        schedule.step()
        seconds += time.perf_counter() - start
        history += [(seconds, *errors(predict))] if step % 100 == 0 else []
    return min(history, key=lambda record: record[1])


(A, U), TESTS = map(images, load("train_16")), [load("test_16"), load("test_32")]
torch.optim.AdamW([torch.zeros(1)])  # its first use imports for seconds
for side in (ours, theirs):
    runs = np.array([side(seed) for seed in range(3)])
    print("{}: {:.0f} s, {:.4f} at 16x16, {:.4f} at 32x32".format(side.__name__, *runs.mean(0)), runs.round(4).tolist())
