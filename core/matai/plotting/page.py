"""Standalone pages for a model."""

from html import escape
from importlib.resources import files

from matai.base.text import escape_control_characters


def read_assets(*names: str) -> str:
    """Return the concatenated text of this package's CSS or JavaScript files."""
    return "".join((files("matai.plotting") / name).read_text("utf-8") for name in names)


def render_page(title: str, body: str) -> str:
    """Return a standalone HTML document with the text `title` and the markup `body`."""
    heading = escape(escape_control_characters(title))
    style = read_assets("page.css", "scroll.css")
    script = read_assets("page.js", "tree_viewer.js", "scroll.js")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="icon" href="data:,"><title>{heading}</title><style>{style}</style></head>\n'
        f"<body><h1>{heading}</h1>\n{body}\n<script>{script}</script></body></html>"
    )
