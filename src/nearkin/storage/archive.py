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

from nearkin.runtime.locks import cached_property
from nearkin.runtime.memory_maps import OVERRUN, aligned
from nearkin.runtime.threads import for_each, slices, thread_count
from nearkin.storage.atomic import replacing
from nearkin.storage.digests import digest_of
from nearkin.storage.format3 import VERSION
from nearkin.storage.values import decode, encode

_HEADER, _ZIP64 = 30, 20  # bytes before a member's name, and of its 64-bit sizes
_PADDING = 0xD935  # the extra field that other tools pad with
_MANIFEST = "nearkin.json"
_FIRST_DIGESTED = 3  # format
_COPIED_AT_ONCE = 2**24  # bytes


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
    path: str | os.PathLike[str],
    kind: str,
    content: dict[str, Any],
    version: int = 1,
    engines: Any = None,
) -> None:
    """`version` is the first format that has all of this content. `engines` can be done without."""
    arrays: list[np.ndarray] = []
    manifest = {"version": version, "kind": kind, "content": encode(content, arrays, kind)}
    if engines:
        manifest["engines"] = encode(engines, arrays, "engines")
    arrays = [array.astype(array.dtype.newbyteorder("<"), copy=False) for array in arrays]
    if version >= _FIRST_DIGESTED:
        manifest["digests"] = list(map(digest_of, arrays))
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(_aligned(f"{number}.npy", archive), "w", force_zip64=True) as member:
                np.save(member, array, False)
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
                members = _Members(archive, stream, manifest.get("digests"), mmap=mmap)
                content = decode(manifest["content"], members.array)
                if "engines" in manifest:
                    with contextlib.suppress(Exception):  # They are then built again.
                        content["engines"] = decode(manifest["engines"], members.engine_array)
                yield manifest["kind"], content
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


class _Members:
    """The arrays of an open file. Each is checked as it is read."""

    def __init__(
        self, archive: zipfile.ZipFile, stream: BinaryIO, digests: list[str] | None, *, mmap: bool
    ) -> None:
        self._archive, self._stream, self._digests, self._mmap = archive, stream, digests, mmap

    def array(self, number: int) -> np.ndarray:
        start, shape, by_column, dtype = self._layout(number)
        is_mapped = self._mmap and len(shape) >= 2
        if self._digests and not is_mapped:
            return self._checked(number, self._read(start, shape, by_column, dtype))
        if not self._digests:
            with self._archive.open(f"{number}.npy") as member:
                if not is_mapped:
                    array = np.lib.format.read_array(member, allow_pickle=False)
                    return array.astype(array.dtype.newbyteorder("="), copy=False)
                while member.read(2**22):  # which checks the CRC
                    pass
        mapped = np.memmap(self._stream, dtype, "r", start, shape, "F" if by_column else "C")
        return self._checked(number, mapped) if self._digests else mapped

    def engine_array(self, number: int) -> np.ndarray:
        """A kernel may load a vector across its end, so more memory follows it."""
        start, shape, by_column, dtype = self._layout(number)
        size = dtype.itemsize * math.prod(shape)
        if not self._mmap or by_column or start + size + OVERRUN > len(self._mapped):
            return self._checked(number, self._read(start, shape, by_column, dtype))
        return self._checked(number, self._mapped[start : start + size].view(dtype).reshape(shape))

    @cached_property
    def _mapped(self) -> np.ndarray:
        return np.asarray(np.memmap(self._stream, np.uint8, "r"))

    def _read(self, start: int, shape: Any, by_column: bool, dtype: np.dtype) -> np.ndarray:
        room = aligned(dtype.itemsize * math.prod(shape), np.uint8)
        source = self._mapped[start : start + len(room)]
        copied = slices(len(room), _COPIED_AT_ONCE)
        for_each(copied, thread_count(None), lambda some: np.copyto(room[some], source[some]))
        return room.view(dtype).reshape(shape, order="F" if by_column else "C")

    def _checked(self, number: int, array: np.ndarray) -> np.ndarray:
        if not self._digests or digest_of(array) != self._digests[number]:
            raise ValueError(f"the checksum of array {number} is wrong")
        return array

    def _layout(self, number: int) -> tuple[int, tuple[int, ...], bool, np.dtype]:
        """Return where in the file an array's values start, and what its header says of them."""
        listed = self._archive.getinfo(f"{number}.npy")
        with self._archive.open(listed) as member:
            np.lib.format.read_magic(member)
            shape, by_column, dtype = np.lib.format.read_array_header_1_0(member)
            start = member.tell()
        if dtype.hasobject or dtype.itemsize * math.prod(shape) != listed.file_size - start:
            raise ValueError(f"array {number} is not as its header says")
        self._stream.seek(listed.header_offset + _HEADER - 4)
        start += listed.header_offset + _HEADER + sum(struct.unpack("<HH", self._stream.read(4)))
        return start, shape, by_column, dtype
