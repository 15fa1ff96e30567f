"""Every public feature, each beside a peer or a floor. Importing a module enters its cases."""

from suite import calculus, exchange, functions, learning, operators, solving
from suite.harness import table

__all__ = ["calculus", "exchange", "functions", "learning", "operators", "solving", "table"]
