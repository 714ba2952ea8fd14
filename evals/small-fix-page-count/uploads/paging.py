"""Splits a list into pages."""


def page_count(items, per_page):
    """Return how many pages are needed for this number of items."""
    return items // per_page
