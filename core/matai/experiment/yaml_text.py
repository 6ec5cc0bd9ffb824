"""Parsing YAML to built-in types, with the line number of every key. No tag builds an object."""

import io
import re
from contextlib import suppress
from typing import Any

from ruamel import yaml
from ruamel.yaml.composer import ComposerError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.parser import ParserError
from ruamel.yaml.scanner import ScannerError

from matai.base.errors import MataiError, quote_text

Keys = tuple[str | int, ...]

MAX_CHARACTERS = 1_000_000
MAX_DEPTH = 50
MAX_VALUES = 200_000

_TAG_PREFIX = "tag:yaml.org,2002:"
_TYPED_SCALAR_TAGS = {_TAG_PREFIX + name for name in ("null", "bool", "int", "float")}
_ALLOWED_TAGS = _TYPED_SCALAR_TAGS | {
    _TAG_PREFIX + name for name in ("str", "seq", "map", "timestamp", "merge", "value")
}
_MAX_DEPTH_MESSAGE = (
    f"The YAML is nested more than {MAX_DEPTH} deep, or refers to itself. Flatten it."
)
_INTEGER_PATTERN = re.compile(r"0|-?[1-9]\d{0,17}")
# The settings whose values are names or codes, which YAML's implicit typing must not change.
_EXPERIMENT_TEXT_KEYS = {"name", "baseline", "positive", "datasets"}
_DATASET_TEXT_KEYS = {
    *("path", "name", "test", "sheet", "encoding", "missing", "positive"),
    *("target", "ignore", "keep", "weight", "count", "group"),
}
_SPLITTER_TEXT_KEYS = {"time", "group", "column"}


def is_text_setting(keys: Keys) -> bool:
    """Return whether the value at the path `keys` of an experiment is a name or a code."""
    match [key for key in keys if isinstance(key, str) and key != "<<"]:
        case [key]:
            return key in _EXPERIMENT_TEXT_KEYS
        case ["datasets", key]:
            return key in _DATASET_TEXT_KEYS
        case ["learners" | "evaluators", "label"]:
            return True
        case [*_, "splitter", key]:
            return key in _SPLITTER_TEXT_KEYS
    return False


def parse_text_setting(text: str, keys: Keys) -> str | int | None:
    """Return `text` as written, as an integer if that is lossless, or None if it means unset."""
    if not text or (text in ("null", "~") and isinstance(keys[-1], str) and keys[-1] != "missing"):
        return None
    return int(text) if _INTEGER_PATTERN.fullmatch(text) else text


def parse_yaml(text: str, keys: Keys = ()) -> tuple[Any, dict[Keys, int]]:
    """Return the value of `text`, and the line number of each key path in it.

    `text` is an experiment or, with `keys`, the value at that path of one.
    """
    if len(text) > MAX_CHARACTERS:
        raise MataiError(f"The YAML exceeds the limit of {MAX_CHARACTERS:,} characters.")
    reader = yaml.YAML(typ="safe", pure=True)
    try:
        root = reader.compose(text)
    except RecursionError:
        raise MataiError(_MAX_DEPTH_MESSAGE) from None
    except MarkedYAMLError as error:
        raise _convert_syntax_error(error, text) from None
    except YAMLError as error:
        reason = str(error).partition("\n")[0]
        raise MataiError(f"This is not valid YAML: {reason}. Remove that character.") from None
    lines: dict[Keys, int] = {}
    return (None if root is None else _convert_node(root, keys, lines, reader)), lines


def _get_character(text: str, mark: Any) -> str:
    return text[mark.index : mark.index + 1] if mark else ""


def _find_unclosed_mark(error: MarkedYAMLError, text: str) -> Any:
    """Return the mark of the quote or bracket that is open where `error` occurs, or None."""
    if isinstance(error, ScannerError) and _get_character(text, error.context_mark) in ("'", '"'):
        return error.context_mark
    if not isinstance(error, ParserError):
        return None
    open_marks = []
    with suppress(YAMLError):
        for token in yaml.YAML(typ="safe", pure=True).scan(text):
            if token.start_mark.index >= error.problem_mark.index:
                break
            if isinstance(token, yaml.FlowSequenceStartToken | yaml.FlowMappingStartToken):
                open_marks.append(token.start_mark)
            elif isinstance(token, yaml.FlowSequenceEndToken | yaml.FlowMappingEndToken):
                del open_marks[-1:]
    return open_marks[-1] if open_marks else None


def _convert_syntax_error(error: MarkedYAMLError, text: str) -> MataiError:
    """Choose a hint from the type of `error` and the characters of `text` at its marks."""
    unclosed_mark = _find_unclosed_mark(error, text)
    mark = unclosed_mark or error.problem_mark
    character = _get_character(text, error.problem_mark)
    context_character = _get_character(text, error.context_mark)
    index = error.problem_mark.index if error.problem_mark else 0
    # The mark of an invalid escape is at the character after the backslash, or one further.
    follows_backslash = bool(character) and "\\" in text[max(index - 2, 0) : index]
    if character == "\t":
        hint = "Use spaces, not tabs."
    elif "*" in (character, context_character):
        hint = "Put quotes around text that starts with *."
    elif context_character == '"' and follows_backslash:
        hint = "Put single quotes around text with backslashes."
        mark = error.problem_mark
    elif isinstance(error, ComposerError):
        hint = "Keep one experiment in a file."
    elif unclosed_mark:
        hint = "Close the bracket or quote."
    else:
        hint = "Check the indentation and the colons."
    line = min(mark.line, text.rstrip().count("\n")) + 1 if mark else None
    return MataiError(f"This is not valid YAML: {error.problem}. {hint}", line=line)


def _convert_node(node: yaml.Node, keys: Keys, lines: dict[Keys, int], reader: yaml.YAML) -> Any:
    line = node.start_mark.line + 1
    lines.setdefault(keys, line)
    if len(keys) > MAX_DEPTH:
        raise MataiError(_MAX_DEPTH_MESSAGE, line=line)
    if len(lines) > MAX_VALUES:
        raise MataiError(f"The YAML expands to more than {MAX_VALUES:,} values.", line=line)
    if node.tag not in _ALLOWED_TAGS:
        raise MataiError(f"The tag {quote_text(node.tag)} is not allowed. Remove it.", line=line)
    if isinstance(node, yaml.SequenceNode):
        return [
            _convert_node(item, (*keys, index), lines, reader)
            for index, item in enumerate(node.value)
        ]
    if isinstance(node, yaml.ScalarNode):
        if node.tag in _TYPED_SCALAR_TAGS and is_text_setting(keys):
            return parse_text_setting(node.value, keys)
        return _convert_scalar(node, reader)
    mapping: dict[str, Any] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise MataiError("A key must be a scalar. Check the braces.", line=line)
        if key.value in mapping:
            raise MataiError(f"The key {quote_text(key.value)} appears twice. Keep one.", line=line)
        lines[*keys, key.value] = line
        mapping[key.value] = _convert_node(value, (*keys, key.value), lines, reader)
    merged = mapping.pop("<<", [])
    for other in merged if isinstance(merged, list) else [merged]:
        if not isinstance(other, dict):
            raise MataiError("Only mappings can be merged with <<.", line=lines[*keys, "<<"])
        mapping = other | mapping
    return mapping


def _convert_scalar(node: yaml.ScalarNode, reader: yaml.YAML) -> object:
    """Return the Python value of the scalar `node`.

    By YAML 1.2's rules, `no` is a string and 1e-3 a number. 007 and 1_2 stay strings.
    """
    is_integer_tag = node.tag == _TAG_PREFIX + "int"
    is_code = is_integer_tag and not re.fullmatch(r"[-+]?(0|[1-9]\d{0,17})", node.value)
    if is_code or node.tag not in _TYPED_SCALAR_TAGS:
        return node.value
    try:
        return reader.constructor.construct_object(node)
    except ValueError, LookupError:
        line = node.start_mark.line + 1
        raise MataiError(
            f"{quote_text(node.value)} is invalid for its tag. Remove the tag.", line=line
        ) from None


def dump_yaml(value: object) -> str:
    """Return `value` as YAML that `parse_yaml` reads back unchanged."""
    writer = yaml.YAML(typ="safe", pure=True)
    text = io.StringIO()
    writer.default_flow_style = False
    writer.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    writer.dump(value, text)
    return text.getvalue()
