"""Builds and edits PowerPoint decks. `Deck` edits a file; `slides.py` builds one from Markdown with `writer`."""

from chital_deck.deck import Deck

__all__ = ["Deck"]
