"""Notices, warnings and errors, each as one line on standard error."""

import os
import sys
import warnings
from typing import Any

import typer
from typer.core import TyperGroup

from fewest.documents import printable


class Notices(list[str]):
    """Says each at once, and keeps it for the report."""

    def __call__(self, message: str) -> None:
        self.append(message)
        say(message)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


class PlainErrors(TyperGroup):
    """Shows bad input, and bad options too, with no traceback and no usage text."""

    def invoke(self, ctx: Any) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if hasattr(stream, "reconfigure"):
                stream.reconfigure(errors="backslashreplace")
        said: set[str] = set()

        def warn(message: Any, *_: Any, **__: Any) -> None:
            # Resamples repeat a warning with other numbers.
            if (gist := "".join(filter(str.isalpha, str(message))).replace("e", "")) not in said:
                said.add(gist)
                say(f"Warning: {message}")

        with warnings.catch_warnings():
            warnings.showwarning = warn
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                # The reader has all it wants. This keeps Python from complaining as it exits.
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                raise typer.Exit from None
            except (ValueError, OSError, ImportError, MemoryError) as error:
                say(f"Error: {' '.join(str(error).splitlines()) or 'There is not enough memory.'}")
                raise typer.Exit(1) from None
            except Exception as error:
                # Typer does not export the class of its errors of usage.
                if not hasattr(error, "format_message"):
                    raise
                command = f"fewest {ctx.invoked_subcommand or ''}".strip()
                say(f"Error: {' '.join(error.format_message().split())} See '{command} --help'.")
                raise typer.Exit(2) from None
