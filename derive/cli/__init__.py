"""The `derive` command."""

from derive.cli.app import main

__all__ = ["main"]
