"""The command line. Each command is the `command` of a module here, which is imported only when it is run."""

import atexit
import gc
import importlib
import io
import sys
import time
from typing import Any

import click

from structsearch.blas import limit_accelerate
from structsearch.credentials import redact_passwords
from structsearch.errors import InputError, StructSearchError
from structsearch.messages import COMMAND_LINE_STYLE, use_message_style
from structsearch.version import __version__

EXIT_FAILURE = 1
EXIT_INVALID_INPUT = 2
EXIT_INTERRUPTED = 130  # 128 + SIGINT

COMMANDS = {
    "run": "Search for a network that predicts a column of a table.",
    "resume": "Finish a stopped study, or give it more trials or time.",
    "refit": "Train a study's structures on new rows, as a new study.",
    "stop": "Ask a running study to stop.",
    "list": "List the studies in the database.",
    "show": "Print a study's result.",
    "trials": "List every candidate, ranked by E.",
    "report": "Write a study as one self-contained page.",
    "export": "Write a network as a model file, code or a workbook.",
    "delete": "Delete a study.",
    "predict": "Predict each row of a table.",
    "forecast": "Forecast a series past its last known value.",
    "explain": "Split each prediction into the inputs' contributions.",
    "optimize": "Find the inputs with the highest or lowest prediction.",
    "train": "Train one network of a given structure.",
    "compare": "Compare training methods on one structure.",
    "serve": "Serve the web page and the HTTP interface.",
}


class LazyCommandGroup(click.Group):
    """Imports a command's module on first use, and maps errors to exit codes. `ctx.obj` is the start time."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return importlib.import_module(f"structsearch.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(COMMANDS.items())

    def main(self, args: Any = None, *extra_arguments: Any, **options: Any) -> Any:
        start_time = time.time()
        if args is None:
            limit_accelerate()
            atexit.register(gc.freeze)  # collecting the libraries' objects at exit takes a fifth of a short command
            start_time -= time.process_time()  # the interpreter's own start counts towards a time limit
            for stream in (sys.stdout, sys.stderr):
                if isinstance(stream, io.TextIOWrapper):
                    stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
        return super().main(args, *extra_arguments, obj=start_time, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with use_message_style(COMMAND_LINE_STYLE):
                return super().invoke(ctx)
        except StructSearchError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(EXIT_INVALID_INPUT if isinstance(error, InputError) else EXIT_FAILURE)
        except click.UsageError as error:
            # click quotes unexpected arguments.
            error.message = redact_passwords(error.message)  # type: ignore[misc]
            raise
        except MemoryError:
            click.echo("Error: There is not enough memory. Use fewer rows, columns or --jobs.", err=True)
            ctx.exit(EXIT_FAILURE)
        except BrokenPipeError:
            raise  # click ends quietly when the reader has closed the pipe
        except OSError as error:
            click.echo(f"Error: {redact_passwords(str(error))}", err=True)
            ctx.exit(EXIT_FAILURE)
        except KeyboardInterrupt:
            ctx.exit(EXIT_INTERRUPTED)


@click.group("structsearch", cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Find the structure of a feed-forward network that predicts a column of a table, and export it.

    Start with: structsearch run table.csv --target COLUMN
    """
