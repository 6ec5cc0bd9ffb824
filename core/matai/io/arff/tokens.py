"""ARFF tokenization, quoting and escaping."""

import re
from typing import NamedTuple

from matai.base.errors import DataError

WHITESPACE = "".join(map(chr, range(33)))

# A quote is special only at the start of a value, so that cat's-ear is one word.
_TOKEN = re.compile(
    r"""(?P<comment>%.*)
      | (?P<mark>[,{}])
      | (?P<quoted>'(?:[^'\\]++|\\.|'')*+'|"(?:[^"\\]++|\\.|"")*+")
      | (?P<word>[^\0- ,{}%'"][^\0- ,{}%]*+)
      | (?P<unclosed>['"])""",
    re.VERBOSE,
)
_ESCAPE_PATTERNS = {
    quote: re.compile(rf"\\([0-3][0-7]{{2}}|[0-7]{{1,2}}|.)|{quote}({quote})") for quote in "'\""
}
_CONTROL_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "a": "\a", "b": "\b", "f": "\f", "v": "\v"}
_ESCAPE_TABLE = str.maketrans(
    {chr(code): f"\\{code:03o}" for code in range(32)}
    | {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
    | {letter: "\\" + letter for letter in "\\'\"%"}
)
_UNQUOTED_TOKEN = re.compile(r"[\w.+<>=/:()\[\]-]+")


class Token(NamedTuple):
    """A token whose `kind` is "word", "quoted", or the punctuation character itself."""

    kind: str
    text: str

    @property
    def is_value(self) -> bool:
        return self.kind in ("word", "quoted")


MISSING_TOKEN = Token("word", "?")


def tokenize(line: str) -> list[Token]:
    """Return the tokens of `line`, without comments. An unclosed quote raises `DataError`."""
    tokens = []
    for match in _TOKEN.finditer(line):
        kind = match.lastgroup
        text = match[0]
        if kind == "word":
            tokens.append(Token(kind, text))
        elif kind == "mark":
            tokens.append(Token(text, text))
        elif kind == "quoted":
            tokens.append(Token(kind, _ESCAPE_PATTERNS[text[0]].sub(_unescape_match, text[1:-1])))
        elif kind == "unclosed":
            raise DataError(
                f"The quote ({text}) at character {match.start() + 1} is never closed. "
                "Close it on the same line, and write a line break inside a value as \\n."
            )
    return tokens


def _unescape_match(match: re.Match[str]) -> str:
    escaped = match[1] or match[2]
    return (
        chr(int(escaped, 8)) if escaped[0] in "01234567" else _CONTROL_ESCAPES.get(escaped, escaped)
    )


def split_on_commas(tokens: list[Token]) -> list[Token | None] | None:
    """Return one token for each comma-separated field of `tokens`, or None for an empty field.

    Unquoted words are joined. The result is None if a field has several tokens that are not all
    words.
    """
    fields: list[list[Token]] = [[]]
    for token in tokens:
        if token.kind == ",":
            fields.append([])
        else:
            fields[-1].append(token)
    if any(len(field) > 1 and any(token.kind != "word" for token in field) for field in fields):
        return None
    return [
        Token(field[0].kind, " ".join(token.text for token in field)) if field else None
        for field in fields
    ]


def quote_token(text: str) -> str:
    """Return `text` as an ARFF token, quoted and escaped if Weka requires it."""
    return (
        text
        if text.isascii() and _UNQUOTED_TOKEN.fullmatch(text)
        else f"'{text.translate(_ESCAPE_TABLE)}'"
    )
