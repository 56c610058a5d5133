"""The one file format: a zip of JSON and NumPy arrays. docs/file-format.md describes it."""

import contextlib
import hashlib
import json
import os
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np

from nearkin.storage.atomic import replacing
from nearkin.storage.trees import decode, encode

VERSION = 1
_MANIFEST = "nearkin.json"


def _seal(archive: zipfile.ZipFile) -> bytes:
    """Zip checks each member against its CRC, and this checks the list of them."""
    listing = "".join(f"{m.filename} {m.file_size} {m.CRC}\n" for m in archive.infolist())
    return hashlib.sha256(listing.encode()).hexdigest().encode()


def save(path: str | os.PathLike[str], kind: str, content: dict[str, Any]) -> None:
    arrays: list[np.ndarray] = []
    manifest = {"version": VERSION, "kind": kind, "content": encode(content, arrays, kind)}
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.save(member, array.astype(array.dtype.newbyteorder("<"), copy=False), False)
        archive.comment = _seal(archive)


def is_archive(path: str | os.PathLike[str]) -> bool:
    """Whether a file starts as one does, even if the rest is lost."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as stream:
        head = stream.read(30 + len(_MANIFEST))
    return head.startswith(b"PK") and head.endswith(_MANIFEST.encode())


@contextlib.contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The kind and the content. Whatever then fails to make sense is put down to the file."""
    name = os.fspath(path)
    with open(path, "rb") as stream:
        if not is_archive(path):
            raise ValueError(f"{name} is not a file that nearkin saved")
        try:
            archive = zipfile.ZipFile(stream)
            if any(member.compress_type for member in archive.infolist()):
                raise ValueError("it is compressed")
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["version"] <= VERSION:
                if archive.comment != _seal(archive):
                    raise ValueError("its checksum is wrong")
                yield manifest["kind"], decode(manifest["content"], lambda n: _array(archive, n))
                return
        except (MemoryError, ImportError, WrongKind):
            raise
        except Exception as error:
            raise ValueError(
                f"{name} has been cut short or altered ({error}); copy or save it again"
            ) from None
    raise ValueError(
        f"{name} is in format {manifest['version']}, and this nearkin reads up to {VERSION}; "
        "upgrade nearkin"
    )


class WrongKind(ValueError):
    """A sound file that holds something other than what was asked for."""


def _array(archive: zipfile.ZipFile, number: int) -> np.ndarray:
    with archive.open(f"{number}.npy") as member:
        np.lib.format.read_magic(member)
        shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        size = archive.getinfo(member.name).file_size - member.tell()
        if dtype.hasobject or dtype.itemsize * np.prod(shape, dtype=object) != size:
            raise ValueError(f"array {number} is not as its header says")
        member.seek(0)
        array = np.lib.format.read_array(member, allow_pickle=False)
    return array.astype(array.dtype.newbyteorder("="), copy=False)
