"""A plain script, for one process or for those of torchrun."""

import os

import torch

import extremal as ex
from extremal.training.point_term import PointTerm

rank = int(os.environ.get("RANK", "0"))
torch.manual_seed(rank)
J, family = ex.SymbolicFunctional.from_text("sqrt(1 + u'^2) + u^2.3"), ex.Chebyshev(5).positive().normalized(1)
long = [
    ex.generate(J, family, ex.Interval(0, 1, 9001, rule="uniform"), n=30, seed=1, path=path)
    for path in (None, "data.h5")
]
data = ex.generate(J, family, ex.Interval(0, 1, 7), n=73, seed=1)
values, pairs = (
    ex.Dataset(data.f[:9], data.domain, value=data.value[:9]),
    ex.OperatorDataset(data.domain, data.f(data.domain), data.domain, data.derivative),
)

sizes, original = [], PointTerm.batch
PointTerm.batch = lambda term, index, shares: sizes.append(len(index)) or original(term, index, shares)
weights = []
for model, labels, method, steps in [
    (ex.NIF(J.signature, hidden=(4,)), data, "gauss-newton", 3),
    (ex.NIF(J.signature, hidden=(4,)), values, "gauss-newton", 2),
    (ex.NIF(J.signature, hidden=(4,)), data, ex.Adam(batch=33), 5),
    (ex.NIF(J.signature, hidden=(4,)), data, "lbfgs", 3),
    (ex.operators.FNO(1, 1, 1, modes=2, width=3).double(), pairs, ex.Adam(batch=1), 5),
]:
    ex.fit(model, labels, method=method, steps=steps, checkpoint=f"{len(weights)}.state")
    ex.save(model, "model.safetensors")
    weights.append(torch.nn.utils.parameters_to_vector(model.parameters()).detach())
torch.save({"exact": [each.labels for each in long], "close": weights, "share": sizes[0]}, f"{rank}.pt")
