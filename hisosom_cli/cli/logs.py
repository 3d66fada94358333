"""The log on standard error: plain lines, or JSON lines."""

import json
import logging
import os
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click

from hisosom_cli.errors import HisosomError

log = logging.getLogger("hisosom")
_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}
# The library's messages name its arguments, which the commands have as options.
_ARGUMENTS = (
    "known level beam distinct tolerance overwrite keep by stat columns node anomalies text"
)
_OPTIONS = {name: f"--{name}" for name in _ARGUMENTS.split()}
_OPTIONS |= {"lattice": "--from lattice", "allow_drift": "--allow-drift", "rows": "-i"}
_ARGUMENT = re.compile(rf"""(?<![\w.'"-])({"|".join(_OPTIONS)})=(?=[\s:,.;]|$)""")


def _message(record: logging.LogRecord) -> str:
    """With the library's arguments, such as `known=`, as options."""
    return _ARGUMENT.sub(lambda name: _OPTIONS[name[1]], record.getMessage())


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """Users' names are in messages, and must not steer the terminal."""
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        text = prefix + _message(record).translate(_ESCAPES)
        return f"{self.formatException(record.exc_info)}\n{text}" if record.exc_info else text


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created)),
            "level": record.levelname.lower(),
            "message": _message(record),
        }
        line |= {k: v for k, v in vars(record).items() if k in ("stage", "seconds", "exit_code")}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure(*, quiet: bool = False, as_json: bool = False) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Json() if as_json else _Plain())
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    log.getChild("bars").disabled = as_json
    # Libraries' warnings would break a log of JSON lines.
    logging.captureWarnings(as_json)
    logging.getLogger("py.warnings").handlers = [handler]


@contextmanager
def set_aside() -> Iterator[None]:
    """For a call within a call, which configures the log for itself."""
    handlers, level = log.handlers, log.level
    try:
        yield
    finally:
        log.handlers = handlers
        log.setLevel(level)


def show_usage_error(error: click.ClickException) -> None:
    if isinstance(log.handlers[0].formatter, _Json):
        log.error("%s", error.format_message(), extra={"exit_code": error.exit_code})
    else:
        error.show()


def last_words(error: HisosomError) -> None:
    """Log without the locks of the handler and the stream, which a halted thread may hold."""
    fields = {"msg": str(error), "levelno": logging.ERROR, "levelname": "ERROR"}
    record = logging.makeLogRecord(fields | {"exit_code": error.exit_code})
    formatter = log.handlers[0].formatter if log.handlers else None
    clear_bar = "\r\x1b[K" * (os.isatty(2) and not isinstance(formatter, _Json))
    os.write(2, f"{clear_bar}{(formatter or _Plain()).format(record)}\n".encode())


def open_closed_streams() -> None:
    """A daemon may start us without them, and our own files must not take their numbers."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115, PTH123
