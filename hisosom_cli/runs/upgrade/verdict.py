"""Whether a data.h5 of release 0.1.0, which misread some files, is still current.

The source is read again and compared. The verdict is kept in the folder, so that is paid for once.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from hisosom_cli.io.artifact import Meta, digest_of
from hisosom_cli.io.atomic import replacing
from hisosom_cli.runs.content import Content
from hisosom_cli.runs.folder import RunFolder
from hisosom_cli.runs.progress import log
from hisosom_cli.runs.steps import CONTENT, Step, changes
from hisosom_cli.runs.upgrade.origin import record_of

_MISSING = "data.missing"  # 0.1.0 had no such setting, and took every number as it stood
Reread = Callable[[], str]  # says how the source now differs from data.h5, if it does


def _read(folder: RunFolder) -> dict[str, Any]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(record_of(folder).read_bytes()))
    return {}


def _write(folder: RunFolder, record: dict[str, Any]) -> None:
    with replacing(record_of(folder)) as partial:
        partial.write_text(json.dumps(record))


def is_released(data: Meta) -> bool:
    """From data.h5's description."""
    return _MISSING not in data["own"]


def data_step(
    step: Step, folder: RunFolder, stored: Meta, content: Content | None, reread: Reread | None
) -> Step:
    """`step`, judged against a released data.h5. Without `reread`, an earlier verdict stands."""
    wanted = step.own | {_MISSING: step.own[_MISSING] or "auto"}
    if content and stored["own"][CONTENT] in content.known_as:
        wanted[CONTENT] = stored["own"][CONTENT]
    if why := changes(stored["own"], wanted):
        return step._replace(outdated=why)
    if content and (why := _misreading(folder, stored, content, reread)):
        return step._replace(outdated=why)
    return step._replace(own=stored["own"], fingerprint=stored["fingerprint"])


def _misreading(folder: RunFolder, stored: Meta, content: Content, reread: Reread | None) -> str:
    record = _read(folder)
    subject = digest_of(stored["digest"], content.digest, content.data.missing)
    known = record.get("subject") == subject
    # A refusal is not relied on, since a library or more memory may have been provided since.
    if reread and not (known and record.get("why") == ""):
        log.info("data.h5 is from release 0.1.0; checking once that its source reads the same")
        why = reread()
        content.check_unchanged()
        record, known = {"subject": subject, "why": why}, True
        _write(folder, record)
    return str(record.get("why", "")) if known else ""
