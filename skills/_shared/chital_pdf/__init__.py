"""Fills, annotates and rearranges PDF files. The `pdf` skill describes the interface."""

from .document import Pdf
from .pages import merge, split

__all__ = ["Pdf", "merge", "split"]
