"""Edits Word files in place, with tracked changes and comments. The `word` skill describes the interface."""

from .compare import compare
from .document import Document

__all__ = ["Document", "compare"]
