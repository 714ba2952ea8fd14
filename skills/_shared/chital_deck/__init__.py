"""Builds and edits PowerPoint decks. `Deck` edits a file; `build` makes one from Markdown."""

from chital_deck.deck import Deck

__all__ = ["Deck"]
