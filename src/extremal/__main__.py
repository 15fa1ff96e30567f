"""`python -m extremal`, which is also what `torchrun -m extremal` starts."""

from extremal.cli import main

main()
