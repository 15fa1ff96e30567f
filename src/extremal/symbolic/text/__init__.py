"""Expressions as text, such as `sqrt(1 + u'^2)`. Reading text never executes it."""

from extremal.symbolic.text.names import declare
from extremal.symbolic.text.reader import parse, read_integrand
from extremal.symbolic.text.writer import to_text

__all__ = ["declare", "parse", "read_integrand", "to_text"]
