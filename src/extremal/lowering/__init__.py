"""From SymPy expressions to torch functions."""

from extremal.lowering.lowered import Lowered

__all__ = ["Lowered"]
