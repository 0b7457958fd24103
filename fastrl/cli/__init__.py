"""The `fastrl` command. Commands import what they need when they run, so that help is quick."""

import io
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from fastrl.cli import comparing, folders, hardness, listing, reproducing, running, solving, studies
from fastrl.version import __version__

BAD_INPUT = 2
INTERRUPTED = 130


class PlainErrors(TyperGroup):
    """Shows bad input, Ctrl-C and warnings without tracebacks. Any other error is a bug."""

    def invoke(self, ctx: Any) -> Any:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # The reader has seen enough, and Typer exits quietly.
            except KeyboardInterrupt as interrupt:
                # Runs that were not stored come with a note that only Python code can act on.
                _say("interrupted.", None if hasattr(interrupt, "results") else interrupt)
                raise typer.Exit(INTERRUPTED) from None
            except (ValueError, TypeError, OSError, ImportError) as error:
                if ctx.params["traceback"]:
                    raise
                _say(f"error: {_cause(error)}", error)
                raise typer.Exit(BAD_INPUT) from None


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return str(error)


def _say(message: str, error: BaseException | None = None) -> None:
    print(f"fastrl: {message}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)


app = typer.Typer(
    cls=PlainErrors,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (running.demo, running.run, solving.solve, folders.report, folders.export):
    app.command()(command)
for command in (studies.calibrate, studies.tune, studies.worst_case):
    app.command()(command)
for command in (comparing.table, comparing.compare, comparing.aggregate):
    app.command()(command)
for command in (comparing.profile, comparing.improvement):
    app.command()(command)
app.command()(reproducing.reproduce)
app.command("compile")(running.compile_kernels)
app.command()(hardness.hardness)
app.command("list")(listing.list_names)


def _version(wanted: bool) -> None:
    if wanted:
        print(f"fastrl {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
    traceback: Annotated[
        bool, typer.Option("--traceback", help="Show where an error was raised.")
    ] = False,
) -> None:
    """Simulate tabular reinforcement learning with PAC guarantees. Start with: fastrl demo"""


def main() -> None:
    """Run the command that `sys.argv` gives."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Not every encoding has the tables' signs.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="fastrl")
