"""Makes pypdf write each name with the bytes that it was read with.

Chinese programs spell the names of fonts and of check boxes' states in GBK, and pypdf would write them back in UTF-8.
A page's content would then ask for a font that is no longer listed, and its text would vanish.
"""

import re
from typing import Any

from pypdf.generic import NameObject

NEEDS_ESCAPE = re.compile(rb"[^!-~]|[#%/()<>\[\]{}]")
read_with_charsets = NameObject.read_from_stream


def bytes_of(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def read_name(stream: Any, reader: Any) -> Any:
    """Bytes that are not UTF-8 become surrogates, as in Python's file names."""
    data = read_with_charsets(stream, reader).encode("latin-1")
    return NameObject(data.decode("utf-8", "surrogateescape"))


def spell_name(name: str) -> bytes:
    return b"/" + NEEDS_ESCAPE.sub(lambda match: b"#%02X" % match[0][0], bytes_of(name[1:]))


def readable_name(name: str) -> str:
    try:
        return bytes_of(name).decode()
    except UnicodeDecodeError:
        return bytes_of(name).decode("gb18030", "replace")


def keep_bytes_of_names() -> None:
    """pypdf has no setting for this, so two of its methods are replaced."""
    name_class: Any = NameObject
    name_class.CHARSETS = ("latin-1",)
    name_class.read_from_stream = staticmethod(read_name)
    name_class.renumber = spell_name
