"""Parsing a model's printed rules, tree or score sheet, and evaluating them on rows."""

import html
import math
import operator
import re
from typing import NamedTuple

import numpy as np

from matai.base.arrays import Array, Floats
from matai.base.text import escape_control_characters
from matai.columns.schema import Attribute
from matai.data.dataset import Dataset

COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}
ROUNDING_ULPS = 8
NUMBER_PATTERN = r"-?\d+(?:\.\d*)?(?:e[-+]?\d+)?"
SCORES_PATTERN = rf"{NUMBER_PATTERN}(?:, {NUMBER_PATTERN})*"


class Match(NamedTuple):
    """The rows that match a condition, and those with a missing value that it does not mention."""

    mask: Array
    missing_mask: Array


class PrintedRule(NamedTuple):
    """A printed line. `match` is None if its conditions are not in matai's wording."""

    line: str
    match: Match | None
    outcome: str


class RuleParser:
    """Evaluates printed conditions on the rows of `data`."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._features = {
            escape_control_characters(feature.name): feature for feature in data.features
        }
        self._all_rows_match = Match(np.ones(len(data), bool), np.zeros(len(data), bool))
        self._cache: dict[str, Match | None] = {}
        # Rows with a value that differs from a printed threshold only in its last bits.
        self.ambiguous_mask = np.zeros(len(data), bool)

    def parse_rules(self, text: str) -> list[PrintedRule]:
        """Parse the lines that begin with "if", "otherwise" or "always"."""
        rules = []
        for line in text.splitlines():
            if default := re.fullmatch(r"(?:otherwise|always|Always predict .*? =) (.*)", line):
                rules.append(PrintedRule(line, self._all_rows_match, default[1]))
            elif line.startswith("if ") and " then " in line:
                candidates = [
                    PrintedRule(line, self._match_all(line[3 : word.start()]), line[word.end() :])
                    for word in re.finditer(" then ", line)
                ]
                rules.append(next((rule for rule in candidates if rule.match), candidates[0]))
            elif re.fullmatch(r"… and [\d,]+ more", line):
                rules.append(PrintedRule(line, None, ""))
        return rules

    def parse_tree(self, text: str, is_additive: bool) -> list[PrintedRule]:
        """Parse an indented tree. Return a rule for each line that has an outcome."""
        pattern = r"((?:\|  )*)(?:\(\d+\))?(.*)" if is_additive else r"((?:\|   )*)(.*)"
        rules = []
        path: list[Match | None] = []
        for line in text.splitlines():
            indent, body = re.findall(pattern, line)[0]
            condition, outcome = self._split_outcome(body)
            if is_additive and not re.fullmatch(SCORES_PATTERN, outcome):
                continue
            path[indent.count("|") :] = [condition]
            if outcome and (condition or indent or is_additive):
                rules.append(PrintedRule(line, _intersect_matches(path), outcome))
        return rules

    def parse_scorecard(self, page: str) -> list[PrintedRule]:
        """Parse the lines of a score sheet. An outcome has the points, separated by commas."""
        rules = []
        for row in re.findall(r"<tr>(<td>[☐☑]</td>.*?)</tr>", page):
            checkbox, condition, *points = map(html.unescape, re.findall(r"<td>(.*?)</td>", row))
            match = self._all_rows_match if checkbox == "☑" else self._match_all(condition)
            rules.append(PrintedRule(condition, match, ", ".join(filter(None, points))))
        return rules

    def _split_outcome(self, text: str) -> tuple[Match | None, str]:
        if match := self._match_condition(text):
            return match, ""
        for separator in re.finditer(": ", text):
            condition = text[: separator.start()]
            match = self._all_rows_match if condition in ("", "always") else None
            if match := match or self._match_condition(condition):
                return match, text[separator.end() :]
        return None, text.rpartition(": ")[2] if ": " in text else ""

    def _match_all(self, text: str) -> Match | None:
        """Evaluate conditions joined by "and", a word that names and labels may contain too."""
        matches = []
        pending: list[str] = []
        for part in text.split(" and "):
            pending.append(part)
            if match := self._match_condition(" and ".join(pending)):
                matches.append(match)
                pending = []
        return None if pending else _intersect_matches([*matches])

    def _match_condition(self, text: str) -> Match | None:
        if text not in self._cache:
            self._cache[text] = self._evaluate_condition(text)
        return self._cache[text]

    def _mark_ambiguous(self, values: Floats, threshold: float) -> None:
        is_near = np.abs(values - threshold) <= ROUNDING_ULPS * math.ulp(threshold)
        self.ambiguous_mask |= is_near & (values != threshold)

    def _evaluate_condition(self, text: str) -> Match | None:
        if text.startswith("(") and text.endswith(" or missing)"):
            text = text[1:-1]
        for space in re.finditer(" ", text):
            if (feature := self._features.get(text[: space.start()])) is None:
                continue
            test = text[space.end() :]
            values = self._data.column(feature.name)
            is_missing = np.isnan(values)
            if test in ("is missing", "is known"):
                return Match(
                    is_missing == (test == "is missing"), self._all_rows_match.missing_mask
                )
            if threshold := re.match(rf"[<>]=? ({NUMBER_PATTERN})(?: or missing)?$", test):
                self._mark_ambiguous(values, float(threshold[1]))
            if (mask := _evaluate_test(feature, values, test)) is not None:
                return Match(mask & ~is_missing, is_missing)
            mask = _evaluate_test(feature, values, test.removesuffix(" or missing"))
            if mask is not None:
                return Match(mask | is_missing, self._all_rows_match.missing_mask)
        return None


def _intersect_matches(matches: list[Match | None]) -> Match | None:
    parsed = [match for match in matches if match is not None]
    if len(parsed) < len(matches):
        return None
    mask = np.all([match.mask for match in parsed], axis=0)
    could_match = np.all([match.mask | match.missing_mask for match in parsed], axis=0)
    return Match(mask, could_match & ~mask)


def _evaluate_test(feature: Attribute, values: Floats, test: str) -> Array | None:
    """Evaluate a test such as "<= 3" or "in {a, b}". Return None if it cannot be parsed."""
    if not feature.has_labels:
        sign, _, operand = test.partition(" ")
        threshold = _parse_threshold(feature, operand)
        if sign not in COMPARISONS or threshold is None:
            return None
        return np.asarray(COMPARISONS[sign](values, threshold))
    codes = {escape_control_characters(label): code for code, label in enumerate(feature.labels)}
    if comparison := re.fullmatch(r"(!?)= (.*)", test):
        labels = [comparison[2]]
    elif comparison := re.fullmatch(r"(not |)in \{(.*)\}", test):
        labels = comparison[2].split(", ")
    else:
        return None
    if not codes.keys() >= set(labels):
        return None
    return np.isin(values, [codes[label] for label in labels], invert=bool(comparison[1]))


def _parse_threshold(feature: Attribute, text: str) -> float | None:
    try:
        if feature.kind == "date" and re.fullmatch(r"\d{4}-[\d:.T-]+", text):
            return float(np.datetime64(text, "ms").astype(np.int64))
        return float(text)
    except ValueError:
        return None
