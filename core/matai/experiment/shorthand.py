"""The one-line syntax for components, and the expansion of `each` into variants."""

import math
import re
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from matai.base.errors import MataiError, SpecError, quote_text
from matai.components.component import Component, with_parameter

MAX_VARIANTS = 1000

_TOKEN_PATTERN = re.compile(r"""'[^']*'|"[^"]*"|\s+|.""")

KeyPath = tuple[str | int, ...]

# The paths in an experiment that command-line settings are parsed for.
COMPONENT_KEYS: KeyPath = ("learners", 0)
SPLITTER_KEYS: KeyPath = ("splitter",)
DATASET_KEYS: KeyPath = ("datasets", 0)


def parse_component(text: Any) -> Any:
    """Return the spec for `text`, such as `adtree iterations=20` or a YAML mapping.

    A bare name, or a value that is not a string, is returned unchanged.
    """
    if not isinstance(text, str) or re.fullmatch(r"[\w.-]*", text):
        return text
    from matai.experiment.yaml_text import parse_yaml
    from matai.registry import get_default_registry

    try:
        if re.match(r"\s*(\{|use:)", text):
            return parse_yaml(text, COMPONENT_KEYS)[0]
        name, *settings = _split_words(text) or [""]
        spec: Any = name
        if settings and settings[0].startswith("-"):
            # These are Weka-style options. If the name is also Weka's, report that error first.
            get_default_registry().find(None, name)
        is_splitter = name in get_default_registry().entries["splitter"]
        parent_keys = SPLITTER_KEYS if is_splitter else COMPONENT_KEYS
        for path, value in parse_settings(settings, parent_keys).items():
            spec = with_parameter(spec, path, value)
    except MataiError as error:
        raise SpecError(f"Cannot read {quote_text(text)}. {error.message}") from None
    return spec


def parse_settings(words: list[str], parent_keys: KeyPath = COMPONENT_KEYS) -> dict[str, Any]:
    """Return a mapping from `words` of the form name=value, with each value parsed as YAML.

    `parent_keys` is the settings' path in an experiment, which decides the values that stay text.
    """
    settings: dict[str, Any] = {}
    for word in words:
        from matai.experiment.yaml_text import is_text_setting, parse_text_setting, parse_yaml

        key, equals, value = word.partition("=")
        if not (key and equals and value):
            raise SpecError(
                f"Write {quote_text(word)} as name=value, with no spaces around =. "
                "List components as [a, b]."
            )
        keys = (*parent_keys, *key.split("."))
        if len(value) == 1 and not value.isalnum():
            settings[key] = value
        elif is_text_setting(keys) and value[0] not in "[{'\"":
            settings[key] = parse_text_setting(value, keys)
        else:
            settings[key] = parse_yaml(value, keys)[0]
    return settings


def _split_words(text: str) -> list[str]:
    """Split at spaces outside brackets and quotes."""
    words = [""]
    depth = 0
    for token in _TOKEN_PATTERN.findall(text):
        if token in ("[", "{"):
            depth += 1
        elif token in ("]", "}"):
            depth -= 1
        if token.isspace() and not depth:
            words.append("")
        else:
            words[-1] += token
    return [word for word in words if word]


def format_spec(spec: Any, nested: bool = False) -> str:
    """Return `spec` as a compact label. If `nested`, its settings are in parentheses."""
    if isinstance(spec, Component | type):
        return str(getattr(spec, "name", spec))
    if isinstance(spec, list | tuple):
        return f"[{','.join(format_spec(item, True) for item in spec)}]"
    if not isinstance(spec, Mapping):
        return str(spec).lower() if isinstance(spec, bool | None) else str(spec)
    settings = [f"{key}={format_spec(value, True)}" for key, value in spec.items() if key != "use"]
    name = format_spec(spec.get("use", ""))
    return f"{name}({' '.join(settings)})" if nested and settings else " ".join([name, *settings])


def _iter_each_lists(spec: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, list[Any]]]:
    if isinstance(spec, Mapping) and set(spec) == {"each"}:
        if not isinstance(spec["each"], list | tuple) or not spec["each"]:
            raise SpecError("`each` takes a list of one or more values.", (*path, "each"))
        yield path, list(spec["each"])
    elif isinstance(spec, Mapping | list):
        for key, value in spec.items() if isinstance(spec, Mapping) else enumerate(spec):
            yield from _iter_each_lists(value, (*path, key))


def _replace_at_path(spec: Any, path: KeyPath, value: Any) -> Any:
    if not path:
        return value
    copy: Any = dict(spec) if isinstance(spec, Mapping) else list(spec)
    copy[path[0]] = _replace_at_path(spec[path[0]], path[1:], value)
    return copy


def expand_variants(spec: Any) -> list[tuple[Any, str, dict[str, Any]]]:
    """Return a tuple for each combination of the `each` lists in `spec`.

    A tuple holds the variant's spec, its varied parameters as text, and those as a mapping.
    """
    each_lists = list(_iter_each_lists(spec))
    if math.prod(len(values) for _, values in each_lists) > MAX_VARIANTS:
        raise SpecError(f"`each` gives more than {MAX_VARIANTS:,} learners. List fewer values.")
    last_keys = [path[-1:] for path, _ in each_lists]
    variants = []
    for values in product(*(values for _, values in each_lists)):
        variant = spec
        varied_values = {}
        for (path, _), value in zip(each_lists, values, strict=True):
            variant = _replace_at_path(variant, path, value)
            name = ".".join(map(str, path[-1:] if last_keys.count(path[-1:]) == 1 else path))
            if name not in ("", "use"):
                varied_values[name] = value
        variants.append((variant, format_spec(varied_values).strip(), varied_values))
    return variants
