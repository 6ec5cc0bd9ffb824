"""Parsing the ARFF header: the declarations before @data."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from matai.base.errors import DataError, quote_text, suggest_name
from matai.columns.dates import DEFAULT_DATE_PATTERN, DatePattern
from matai.columns.limits import check_shape
from matai.columns.schema import Attribute, Notation
from matai.io.arff.tokens import Token, split_on_commas, tokenize

_NUMERIC_TYPES = ("numeric", "real", "integer")
_TYPE_KEYWORDS = (*_NUMERIC_TYPES, "string", "date", "relational")


@dataclass
class Declaration:
    """One @attribute declaration, and how its values are to be parsed."""

    attribute: Attribute
    date_pattern: DatePattern | None = None
    # {wet clay, sand} may be two categories or, as in Weka, three. The data rows determine which.
    split_categories: tuple[str, ...] = ()
    # For prediction, any category is accepted, and so is any value in an unused column.
    allows_new_categories: bool = False
    is_unused: bool = False


@dataclass
class Header:
    """The declarations of an ARFF file, and the position at which its rows start."""

    declarations: list[Declaration] = field(default_factory=list)
    data_offset: int = 0
    data_line_number: int = 0
    relation: str = ""
    # KEEL's lists of attributes.
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)


def _iter_tokenized_lines(text: str) -> Iterator[tuple[int, int, list[Token]]]:
    start = 0
    line_number = 0
    while start < len(text):
        end = text.find("\n", start)
        end = len(text) if end < 0 else end
        line_number += 1
        try:
            tokens = tokenize(text[start:end])
        except DataError as error:
            if text[start:end].lstrip().lower().startswith("@relation"):
                tokens = []
            else:
                raise DataError(error.message, line=line_number) from None
        while tokens and tokens[-1].kind == ",":
            tokens.pop()
        if tokens:
            yield line_number, start, tokens
        start = end + 1


def read_header(text: str) -> Header:
    """Return the header of the ARFF `text`, or raise `DataError` with the invalid line."""
    declarations: dict[str, Declaration] = {}
    lines = _iter_tokenized_lines(text)
    line_number = 1
    arguments = defaultdict[str, list[str]](list)
    for line_number, start, tokens in lines:
        keyword = tokens[0].text.lower()
        try:
            if keyword == "@data":
                if not declarations:
                    raise DataError("No @attribute line comes before @data. Declare each column.")
                data_start = text.index("@", start) + len(keyword)
                return Header(
                    declarations=list(declarations.values()),
                    data_offset=data_start,
                    data_line_number=line_number,
                    relation=" ".join(arguments["@relation"]),
                    inputs=arguments["@input"],
                    outputs=arguments["@output"],
                )
            if keyword == "@attribute":
                declaration = _parse_declaration(_join_continuation_lines(tokens[1:], lines))
                name = declaration.attribute.name
                if declarations.setdefault(name, declaration) is not declaration:
                    raise DataError(f"Two attributes are named {quote_text(name)}. Rename one.")
                check_shape(0, len(declarations))
            elif keyword.removesuffix("s") in ("@relation", "@input", "@output"):
                fields = split_on_commas(tokens[1:]) or tokens[1:]
                arguments[keyword.removesuffix("s")] += [token.text for token in fields if token]
            else:
                raise DataError(_describe_unexpected_line(tokens[0].text, bool(declarations)))
        except DataError as error:
            raise DataError(error.message, line=error.line or line_number) from None
    message = "The file ends with no @data line" if declarations else "The file declares nothing"
    raise DataError(
        f"{message}. ARFF needs @attribute lines, then @data and the rows.", line=line_number
    )


def _describe_unexpected_line(word: str, after_attributes: bool) -> str:
    if word.startswith("@"):
        keywords = ["@relation", "@attribute", "@data"]
        return f"{quote_text(word)} is not an ARFF keyword. {suggest_name(word, keywords)}"
    if after_attributes:
        return "Rows begin without an @data line. Add one above them, or start a comment with %."
    return (
        f"Expected @relation or @attribute, not {quote_text(word)}. Start a comment with %, "
        "or, if this is CSV, end the file's name with .csv."
    )


def _join_continuation_lines(
    tokens: list[Token], lines: Iterator[tuple[int, int, list[Token]]]
) -> list[Token]:
    """Return `tokens` extended by the `lines` on which the type or category list continues."""
    kinds = {token.kind for token in tokens}
    while len(tokens) == 1 or ("{" in kinds and "}" not in kinds):
        next_tokens = next(lines, (0, 0, []))[2]
        if not next_tokens or next_tokens[0].text.lower() in ("@attribute", "@data"):
            if "{" in kinds:
                raise DataError("The list of labels is never closed. End it with }.")
            break
        if "{" in kinds:
            tokens.append(Token(",", ","))
        tokens += next_tokens
        kinds |= {token.kind for token in next_tokens}
    return tokens


def _get_type_keyword(token: Token) -> str:
    return token.text.lower().partition("[")[0] if token.is_value else ""


def _parse_declaration(tokens: list[Token]) -> Declaration:
    if len(tokens) < 2 or not tokens[0].is_value:
        raise DataError("An @attribute line needs a name and a type, such as: age numeric.")
    brace_index = next(
        (index for index, token in enumerate(tokens) if token.kind == "{"), len(tokens)
    )
    keyword_indices = [
        index
        for index in range(1, brace_index)
        if _get_type_keyword(tokens[index]) in _TYPE_KEYWORDS
    ]
    # In `birth date date`, the first date belongs to the name.
    while len(keyword_indices) > 1 and keyword_indices[1] == keyword_indices[0] + 1:
        keyword_indices.pop(0)
    type_index = keyword_indices[0] if keyword_indices else brace_index
    if type_index == len(tokens):
        raise DataError(
            f"{quote_text(tokens[-1].text)} is not an ARFF type. "
            "Use numeric, string, date, or labels in braces such as {yes,no}."
        )
    name = " ".join(token.text for token in tokens[:type_index] if token.is_value)
    if not keyword_indices:
        return _parse_nominal_declaration(name, tokens[brace_index + 1 :])
    keyword = _get_type_keyword(tokens[type_index])
    if keyword == "relational":
        raise DataError(
            f"Attribute {quote_text(name)} is relational (multi-instance data), which matai does "
            "not read. Flatten it first, as Weka's MultiInstanceToPropositional filter does."
        )
    if keyword == "date":
        pattern = " ".join(token.text for token in tokens[type_index + 1 : brace_index])
        date_pattern = DatePattern(pattern or DEFAULT_DATE_PATTERN)
        notation = Notation(
            date_pattern=date_pattern.pattern,
            day_first=date_pattern.day_first,
            max_epoch_day=date_pattern.max_epoch_day,
        )
        return Declaration(Attribute(name, "date", notation=notation), date_pattern)
    return Declaration(Attribute(name, "string" if keyword == "string" else "numeric"))


def _parse_nominal_declaration(name: str, tokens: list[Token]) -> Declaration:
    kinds = [token.kind for token in tokens]
    if "}" not in kinds or "{" in kinds[: kinds.index("}")]:
        raise DataError(
            f"The braces of {quote_text(name)} do not match. Quote labels that contain a brace."
        )
    list_tokens = tokens[: kinds.index("}")]
    words = tuple(token.text for token in list_tokens if token.is_value)
    fields = split_on_commas(list_tokens) or []
    phrases = tuple(token.text for token in fields if token)
    categories = tuple(dict.fromkeys(phrases if len(phrases) > 1 else words))
    split_categories = tuple(dict.fromkeys(words))
    return Declaration(
        Attribute(name, "nominal", categories),
        None,
        split_categories if split_categories != categories else (),
    )
