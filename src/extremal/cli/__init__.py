"""The `extremal` command. A subcommand imports torch only when it runs, and `derive` never does."""

from extremal.cli.commands import main

__all__ = ["main"]
