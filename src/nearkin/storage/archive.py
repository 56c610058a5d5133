"""The one file format: a zip of JSON and NumPy arrays. docs/file-format.md describes it."""

import contextlib
import hashlib
import json
import math
import os
import struct
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from nearkin.storage.atomic import replacing
from nearkin.storage.format3 import VERSION
from nearkin.storage.values import decode, encode

_HEADER, _ZIP64 = 30, 20  # bytes before a member's name, and of its 64-bit sizes
_PADDING = 0xD935  # the extra field that other tools pad with
_MANIFEST = "nearkin.json"


def _seal(archive: zipfile.ZipFile) -> bytes:
    """Zip checks each member against its CRC, and this checks the list of them."""
    listing = "".join(f"{m.filename} {m.file_size} {m.CRC}\n" for m in archive.infolist())
    return hashlib.sha256(listing.encode()).hexdigest().encode()


def _aligned(name: str, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    """Make a member whose header is padded, so that its array can be mapped into memory."""
    member, used = zipfile.ZipInfo(name), archive.start_dir + _HEADER + len(name) + _ZIP64 + 4
    member.extra = struct.pack("<HH", _PADDING, -used % 64) + bytes(-used % 64)
    return member


def save(
    path: str | os.PathLike[str], kind: str, content: dict[str, Any], version: int = 1
) -> None:
    """`version` is the first format that has all of this content."""
    arrays: list[np.ndarray] = []
    manifest = {"version": version, "kind": kind, "content": encode(content, arrays, kind)}
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(_aligned(f"{number}.npy", archive), "w", force_zip64=True) as member:
                np.save(member, array.astype(array.dtype.newbyteorder("<"), copy=False), False)
        archive.comment = _seal(archive)


def is_archive(path: str | os.PathLike[str]) -> bool:
    """Say whether a file starts as one does, even if the rest is lost."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as stream:
        head = stream.read(_HEADER + len(_MANIFEST))
    return head.startswith(b"PK") and head.endswith(_MANIFEST.encode())


@contextlib.contextmanager
def opened(
    path: str | os.PathLike[str], *, mmap: bool = False
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the kind and the content. Whatever then makes no sense is put down to the file."""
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
                yield (
                    manifest["kind"],
                    decode(
                        manifest["content"], lambda n: _array(archive, n, stream if mmap else None)
                    ),
                )
                return
        except (MemoryError, ImportError, WrongKind):
            raise
        except Exception as error:
            raise ValueError(
                f"{name} has been cut short or altered ({error}); copy or save it again"
            ) from None
    check_version(manifest["version"], name)


def check_version(version: int, name: str) -> None:
    if version > VERSION:
        raise ValueError(
            f"{name} is in format {version}, and this nearkin reads up to {VERSION}; "
            "upgrade nearkin"
        )


class WrongKind(ValueError):
    """A sound file that holds something other than what was asked for."""


def _array(archive: zipfile.ZipFile, number: int, mapped: BinaryIO | None) -> np.ndarray:
    listed = archive.getinfo(f"{number}.npy")
    with archive.open(listed) as member:
        np.lib.format.read_magic(member)
        shape, by_column, dtype = np.lib.format.read_array_header_1_0(member)
        start = member.tell()
        if dtype.hasobject or dtype.itemsize * math.prod(shape) != listed.file_size - start:
            raise ValueError(f"array {number} is not as its header says")
        if mapped is None or len(shape) < 2:
            member.seek(0)
            array = np.lib.format.read_array(member, allow_pickle=False)
            return array.astype(array.dtype.newbyteorder("="), copy=False)
        while member.read(2**22):  # which checks the CRC
            pass
    mapped.seek(listed.header_offset + _HEADER - 4)
    start += listed.header_offset + _HEADER + sum(struct.unpack("<HH", mapped.read(4)))
    return np.memmap(mapped, dtype, "r", start, shape, "F" if by_column else "C")
