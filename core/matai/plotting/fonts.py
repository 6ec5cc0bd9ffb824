"""Fallback fonts for characters that matplotlib's bundled font lacks, such as CJK."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import chain

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findSystemFonts, fontManager, get_font
from matplotlib.text import Text

from matai.base.user_warnings import log_warning

MAX_REPORTED_CHARACTERS = 8


@contextmanager
def suppress_weight_warnings() -> Iterator[None]:
    """Drop matplotlib's log message that a fallback font lacks the requested weight."""

    def is_relevant(record: logging.LogRecord) -> bool:
        return "Failed to find font weight" not in record.getMessage()

    logger = logging.getLogger("matplotlib.font_manager")
    logger.addFilter(is_relevant)
    try:
        yield
    finally:
        logger.removeFilter(is_relevant)


@cache
def list_font_families() -> list[str]:
    """Return the installed families, with sans-serif ones first."""
    # matplotlib caches its font list on disk, and does not see fonts that are installed later.
    for path in sorted(set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}):
        with suppress(OSError, RuntimeError):
            fontManager.addfont(path)
    # Last Resort maps every character to a placeholder.
    names = {font.name for font in fontManager.ttflist if "Last Resort" not in font.name}
    return sorted(names, key=lambda name: ("Sans" not in name, "Mono" in name, name))


@cache
def _has_glyph(family: str, character: str) -> bool:
    try:
        path = fontManager.findfont(FontProperties(family=[family]), fallback_to_default=False)
        return bool(get_font(path).get_char_index(ord(character)))
    except OSError, RuntimeError, ValueError:
        return False


def assign_fallback_fonts(figures: Sequence[Figure]) -> list[str]:
    """Add fallback fonts to the texts of `figures`, and return the characters that none has."""
    unsupported: set[str] = set()
    for text in chain.from_iterable(figure.findobj(Text) for figure in figures):
        if text.get_text().isascii():
            continue
        families = list(text.get_fontfamily())
        for character in sorted(set(text.get_text()) - unsupported):
            if not character.isprintable() or any(_has_glyph(name, character) for name in families):
                continue
            names = list_font_families()
            family = next((name for name in names if _has_glyph(name, character)), None)
            if family:
                families.append(family)
            else:
                unsupported.add(character)
        text.set_fontfamily(families)
    return sorted(unsupported)


def warn_of_missing_glyphs(characters: Sequence[str], filename: str) -> None:
    """Log that `characters` are drawn as placeholders in `filename`."""
    examples = " ".join(characters[:MAX_REPORTED_CHARACTERS])
    log_warning(
        f"{filename}: no installed font has some characters ({examples}), which are drawn as "
        "placeholders. Install a font that has them, such as Noto Sans CJK, or write SVG."
    )
