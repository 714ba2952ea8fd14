"""Opens a PDF, and saves changes as an incremental update, which leaves every original byte in place.

pypdf has an incremental mode, but it loads every object and refuses encrypted files, which many official forms are.
"""

import io
import itertools
import logging
import os
import re
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from chital_cli import InputError, prepare_output
from pypdf import PasswordType, PdfReader
from pypdf.errors import PyPdfError
from pypdf.generic import IndirectObject

from .names import keep_bytes_of_names
from .objects import convert, dictionaries, get, inherited, stream

MAX_BYTES, MAX_PAGES = 500_000_000, 20_000
# Any one of an action's bits in the permissions allows it.
PERMISSIONS = {"changing pages": 8, "annotating": 32, "filling in": 32 | 256, "rearranging pages": 8 | 1024}

# pypdf logs each oddity that it works around, which would bury the warnings that matter.
logging.getLogger("pypdf").setLevel(logging.CRITICAL)
keep_bytes_of_names()


@contextmanager
def reporting_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (PyPdfError, ValueError, KeyError, TypeError, AttributeError, RecursionError, NotImplementedError) as error:
        raise InputError(f"{path} is damaged, or is not a PDF ({error}); ask for another copy") from error


def write_file(path: Path, data: bytes) -> None:
    """Replaces the file in one step, so that a failure leaves the old one."""
    prepare_output(path, ".pdf")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        draft = Path(folder) / "draft"
        draft.write_bytes(data)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        os.replace(draft, path)


class PdfFile:
    def __init__(self, path: Path, password: str = "") -> None:
        if not path.is_file():
            raise InputError(f"{path} does not exist")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than 500 MB, which is the limit")
        self.path, self.password, self.data = path, password, path.read_bytes()
        self.changed: dict[tuple[int, int], Any] = {}
        self.permissions = -1
        with reporting_damage(path):
            self.reader: Any = PdfReader(io.BytesIO(self.data))
            if self.reader.is_encrypted:
                self.unlock()
            self.root = get(self.reader.trailer, "Root")
            self.pages: list[Any] = list(self.reader.pages)
            known = [*self.reader.xref_objStm, *(number for table in self.reader.xref.values() for number in table)]
            self.size = max(int(get(self.reader.trailer, "Size") or 0), max(known) + 1)
        if not 0 < len(self.pages) <= MAX_PAGES:
            raise InputError(f"{path} has {len(self.pages)} pages; it must have from 1 to {MAX_PAGES}")

    def unlock(self) -> None:
        access = self.reader.decrypt(self.password)
        if access == PasswordType.NOT_DECRYPTED:
            problem = "does not open with that password" if self.password else "needs a password"
            raise InputError(f"{self.path} {problem}; ask the user for it, and pass it as the password")
        if access != PasswordType.OWNER_PASSWORD:
            self.permissions = int(get(self.reader.trailer, "Encrypt", "P"))

    def require(self, action: str) -> None:
        if not self.permissions & PERMISSIONS[action]:
            raise InputError(
                f"{self.path} is locked against {action}; ask for the owner's password or an unlocked copy"
            )

    def page(self, number: int) -> Any:
        if not isinstance(number, int) or not 1 <= number <= len(self.pages):
            raise InputError(f"there is no page {number!r}; {self.path.name} has pages 1 to {len(self.pages)}")
        return self.pages[number - 1]

    def is_signed(self) -> bool:
        widgets = (item for page in self.pages for item in dictionaries(get(page, "Annots")))
        fields = itertools.chain(dictionaries(get(self.root, "AcroForm", "Fields")), widgets)
        return any(get(inherited(field, "V"), "ByteRange") is not None for field in fields)

    def add(self, value: Any) -> Any:
        """Adds an object to the file, and returns a reference to it."""
        item, reference = convert(value), IndirectObject(self.size, 0, self.reader)
        self.size += 1
        self.reader.cache_indirect_object(0, reference.idnum, item)
        self.changed[reference.idnum, 0] = item
        return reference

    def update(self, owner: Any, **entries: Any) -> None:
        """Sets entries of a dictionary that is an object of its own. None removes an entry."""
        reference = getattr(owner, "indirect_reference", None)
        if reference is None:
            raise InputError(
                f"{self.path} is not well formed; rewrite it with `pages.py merge OUT.pdf FILE`, and edit that"
            )
        for key, value in entries.items():
            if value is None:
                owner.pop(f"/{key}", None)
            else:
                owner[convert(key)] = convert(value)
        self.changed[reference.idnum, reference.generation] = owner

    def updated_bytes(self) -> bytes:
        if not self.changed:
            return self.data
        pointer = re.match(rb"startxref\s+(\d+)", self.data[self.data.rfind(b"startxref") :])
        previous = int(pointer[1]) if pointer else len(self.data)
        index = re.match(rb"\s*(xref|\d+\s+\d+\s+obj)", self.data[previous : previous + 40])
        if not index:
            raise InputError(
                f"{self.path} has a damaged index; rewrite it with `pages.py merge OUT.pdf FILE`, and edit that"
            )
        output = io.BytesIO()
        output.write(self.data + b"\n")
        offsets = {}
        for (number, generation), item in sorted(self.changed.items()):
            offsets[number, generation] = output.tell()
            if self.reader.is_encrypted:
                item = self.reader._encryption.encrypt_object(item, number, generation)
            write_object(output, number, generation, item)
        kept = {
            key: value for key, value in self.reader.trailer.items() if key in ("/Root", "/Info", "/ID", "/Encrypt")
        }
        trailer = kept | {"/Prev": previous, "/Size": self.size}
        start = output.tell()
        # The new index is of the same kind as the old, since Acrobat rejects some mixtures.
        if index[1] == b"xref":
            output.write(b"xref\n0 1\n0000000000 65535 f \n")
            for (number, generation), offset in offsets.items():
                output.write(b"%d 1\n%010d %05d n \n" % (number, offset, generation))
            output.write(b"trailer\n")
            convert(trailer).write_to_stream(output)
        else:
            offsets[self.size, 0] = start
            rows = b"".join(struct.pack(">BIH", 1, offset, generation) for (_, generation), offset in offsets.items())
            sections = [value for number, _ in offsets for value in (number, 1)]
            trailer |= {"/Size": self.size + 1, "/Type": "XRef", "/W": [1, 4, 2], "/Index": sections}
            write_object(output, self.size, 0, stream(rows, **trailer))
        output.write(b"\nstartxref\n%d\n%%%%EOF\n" % start)
        return output.getvalue()


def write_object(output: io.BytesIO, number: int, generation: int, item: Any) -> None:
    output.write(b"%d %d obj\n" % (number, generation))
    item.write_to_stream(output)
    output.write(b"\nendobj\n")
