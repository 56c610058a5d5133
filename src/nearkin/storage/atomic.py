"""Write a file so that it is either whole or as it was."""

import contextlib
import glob
import os
import secrets
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

_TOKEN_BYTES = 4


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe is not replaced
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    try:
        _clear_abandoned_drafts(target)
        with _new_draft(target) as (draft, stream):
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            if sys.platform == "win32":  # There an open file cannot be renamed.
                stream.close()
            os.replace(draft, target)
    except OSError as error:
        if not error.errno or not (
            error.filename is None or _prefix(target) in str(error.filename)
        ):
            raise
        reason = error.strerror
        if sys.platform == "win32" and isinstance(error, PermissionError) and target.exists():
            reason = "it is read-only, or open or mapped in a program; close it or use another name"
        raise OSError(error.errno, reason, os.fspath(path)) from None


def _prefix(target: Path) -> str:
    return f".{target.name[:100]}."


@contextlib.contextmanager
def _new_draft(target: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """Open a file beside the target, which is claimed for as long as its writer lives."""
    while True:
        draft = target.with_name(f"{_prefix(target)}{secrets.token_hex(_TOKEN_BYTES)}.tmp")
        try:
            with open(draft, "xb") as stream:
                with contextlib.suppress(OSError):  # Without locks, no draft is cleared either.
                    _claim(stream, wait=True)
                if draft.exists():  # Another writer may have cleared it just before the claim.
                    yield draft, stream
                    return
        finally:
            with contextlib.suppress(OSError):
                draft.unlink()


def _claim(stream: BinaryIO, *, wait: bool) -> None:
    """Windows needs no lock, since it deletes no file that is open."""
    if sys.platform != "win32":
        fcntl.flock(stream, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)


def _clear_abandoned_drafts(target: Path) -> None:
    """Delete the drafts of writers that were killed."""
    pattern = f"{glob.escape(_prefix(target))}{'[0-9a-f]' * 2 * _TOKEN_BYTES}.tmp"
    for draft in target.parent.glob(pattern):
        with contextlib.suppress(OSError), open(draft, "r+b") as stream:
            _claim(stream, wait=False)
            if sys.platform == "win32":
                stream.close()
            draft.unlink()
