"""The log on standard error: plain lines, or JSON lines."""

import json
import logging
import sys
import time

log = logging.getLogger("hisosom")
_ESCAPES = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """Users' names are in messages, and must not steer the terminal."""
        prefix = f"{record.levelname.lower()}: " if record.levelno > logging.INFO else ""
        text = prefix + record.getMessage().translate(_ESCAPES)
        return f"{self.formatException(record.exc_info)}\n{text}" if record.exc_info else text


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created)),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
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
