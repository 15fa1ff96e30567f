"""Held-out errors of the default fit on the paper's data, for five seeds."""

from itertools import product

from setups import FAMILIES, INTEGRANDS, default_fit, paper_data

import extremal as ex

print("functional  family       seed  integrand  FD       seconds  steps  stopped on")
for functional, family, seed in product(INTEGRANDS, FAMILIES, range(5)):
    train, test = paper_data(functional, family, seed)
    model, report = default_fit(train, seed)
    errors = ex.evaluate(model, test)
    print(
        f"{functional:11} {family:12} {seed:<5} {errors.integrand:<10.1e} {errors.derivative:<8.1e} "
        f"{report.seconds:<8.1f} {report.steps:<6} {report.reason}",
        flush=True,
    )
