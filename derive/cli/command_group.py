"""Separates options from arguments, and maps errors to exit statuses."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

CHECK_FAILED, BAD_INPUT, INTERNAL_ERROR, INTERRUPTED, PIPE_CLOSED = 1, 2, 70, 130, 141


class _FormulaCommand(click.Command):
    """`-log(x)` is a formula, where click would see the options -l and -o."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        known = [each for each in self.get_params(ctx) if isinstance(each, click.Option)]
        flags = {name for option in known if option.is_flag for name in option.opts}
        value_options = {name for option in known if not option.is_flag for name in option.opts}
        options: list[str] = []
        arguments: list[str] = []
        tokens = iter(args)
        for token in tokens:
            if token == "--":
                arguments.extend(tokens)
            elif token in value_options:
                value = next(tokens, None)
                if value is None:
                    raise click.BadOptionUsage(token, f"Option {token!r} needs a value.", ctx)
                options += [token, value]
            else:
                (options if token in flags or token.startswith("--") else arguments).append(token)
        return super().parse_args(ctx, [*options, "--", *arguments])


class CommandGroup(click.Group):
    command_class = _FormulaCommand

    def main(self, *args: Any, **kwargs: Any) -> Any:
        """Disable click's glob expansion on Windows, where `a*x` would match `absolute.tex`."""
        return super().main(*args, **{**kwargs, "windows_expand_args": False})

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _handle_errors(ctx):  # help is printed here
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _handle_errors(ctx):
            return super().invoke(ctx)


@contextmanager
def _handle_errors(ctx: click.Context) -> Iterator[None]:
    try:
        yield
    except (click.ClickException, click.exceptions.Exit):
        raise
    except BrokenPipeError:
        # Python flushes the stream once more as it exits, and would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        ctx.exit(PIPE_CLOSED)
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        ctx.exit(INTERRUPTED)
    except Exception as error:
        if os.environ.get("DERIVE_TRACEBACK"):
            raise
        from derive.cli.terminal import print_error

        status, message = _describe_error(error)
        print_error(message)
        ctx.exit(status)


def _describe_error(error: Exception) -> tuple[int, str]:
    from derive.expr import CheckError, DeriveError

    if isinstance(error, CheckError):
        return CHECK_FAILED, str(error)
    if isinstance(error, DeriveError):
        return BAD_INPUT, str(error)
    if isinstance(error, OSError):
        return BAD_INPUT, f"{error.filename or 'The output'}: {error.strerror or error}."
    return INTERNAL_ERROR, (
        f"{type(error).__name__}: {error}\n"
        "This is an internal error in derive. Set DERIVE_TRACEBACK=1 to see the traceback."
    )
