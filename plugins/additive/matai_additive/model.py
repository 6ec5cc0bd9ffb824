"""A fitted additive model."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import ClassVar

import numpy as np

import matai
from matai import Attribute, Chart, Floats, Query, Schema, require
from matai.helpers.arrays import Array, Ints
from matai.helpers.formatting import escape_control_characters, format_count, format_text_table
from matai.helpers.linear import AdditiveScoreModel, get_raw_score_names
from matai.helpers.models import get_raw_score_sign, normalize_importances, require_array
from matai.helpers.trees import format_threshold

MAX_PRINTED_TERMS = 20
MAX_PRINTED_BINS = 8
MAX_PRINTED_OUTPUTS = 8
MAX_CHARTS = 60


class FeatureBinning(matai.Record):
    """A feature's bins, by `bin_edges` or by `category_bins`. The last is for missing values."""

    stored_name = "Axis"
    stored_field_names: ClassVar = {
        "bin_count": "bins",
        "bin_edges": "cuts",
        "category_bins": "bin_of",
    }

    feature: int
    bin_count: int
    # Ascending, from the minimum to the maximum training value.
    bin_edges: Floats
    category_bins: Ints

    def assign_bins(self, values: Floats) -> Array:
        """Return the bin index of each of `values`."""
        is_missing = np.isnan(values)
        missing_bin = self.bin_count - 1
        if not len(self.bin_edges):
            codes = np.where(is_missing, -1, values).astype(np.intp)
            return np.append(self.category_bins, missing_bin)[codes]
        return np.where(is_missing, missing_bin, self.bin_edges[1:-1].searchsorted(values))

    def format_bin_labels(self, feature: Attribute) -> list[str]:
        """Return each bin's categories or interval, as values of `feature`."""
        if feature.has_labels:
            groups: list[list[str]] = [[] for _ in range(self.bin_count)]
            for label, bin_index in zip(feature.labels, self.category_bins.tolist(), strict=True):
                groups[bin_index].append(label)
            return [*(", ".join(group) for group in groups[:-1]), "missing"]
        edges = [format_threshold(feature, float(f"{edge:.6g}")) for edge in self.bin_edges[1:-1]]
        if not edges:
            return ["known", "missing"]
        intervals = (f"{lower} to {upper}" for lower, upper in pairwise(edges))
        return [f"<= {edges[0]}", *intervals, f"> {edges[-1]}", "missing"]

    def define_bin_index(self, query: Query, value: str) -> str:
        """Return a name in `query` for `assign_bins` of the expression `value`."""
        missing_bin = str(self.bin_count - 1)
        if len(self.bin_edges):
            bin_index = query.build_bin_index(value, self.bin_edges[1:-1].tolist())
            return query.define(f"COALESCE({bin_index}, {missing_bin})")
        return query.define(query.build_lookup(value, self.category_bins.tolist(), missing_bin))

    def check(self, schema: Schema) -> None:
        require(self.feature in range(len(schema.features)), "an attribute is out of range")
        feature = schema.features[self.feature]
        require_array(
            self.bin_edges, np.float64, (0 if feature.has_labels else self.bin_count,), "cuts"
        )
        require_array(self.category_bins, np.int32, (len(feature.labels),), "bin_of")
        require(
            ((self.category_bins >= 0) & (self.category_bins < self.bin_count)).all(),
            "a bin is out of range",
        )


class Term(matai.Record):
    """The effect of one feature or a pair. The arrays are by bin, in row-major order."""

    stored_name = "Term"
    stored_field_names: ClassVar = {"binnings": "axes", "standard_deviations": "deviations"}

    binnings: tuple[FeatureBinning, ...]
    # `[bin, raw score]`: the mean and the standard deviation over the bags.
    values: Floats
    standard_deviations: Floats
    weights: Floats

    def compute_bin_indices(self, data: matai.Dataset) -> Array:
        """Return the index into `values` for each row of `data`."""
        indices = [
            binning.assign_bins(data.column(data.features[binning.feature].name))
            for binning in self.binnings
        ]
        shape = [binning.bin_count for binning in self.binnings]
        return np.asarray(np.ravel_multi_index(indices, shape))

    def compute_importance(self) -> float:
        """Return the weighted mean absolute effect."""
        return float(np.average(np.abs(self.values).mean(axis=1), weights=self.weights))

    def check(self, schema: Schema) -> None:
        require(
            all(isinstance(binning, FeatureBinning) for binning in self.binnings),
            "a term is malformed",
        )
        shape = (
            int(np.prod([binning.bin_count for binning in self.binnings])),
            len(get_raw_score_names(schema)),
        )
        require_array(self.values, np.float64, shape, "values")
        require_array(self.standard_deviations, np.float64, shape, "deviations")
        require_array(self.weights, np.float64, shape[:1], "weights")


class AdditiveModel(AdditiveScoreModel):
    """A model whose raw scores are `intercepts` plus a binned effect for each of `terms`."""

    stored_name = "AdditiveModel"

    intercepts: Floats
    terms: tuple[Term, ...]

    def compute_raw_scores(self, data: matai.Dataset) -> Floats:
        raw_scores = np.tile(self.intercepts, (len(data), 1))
        for term in self.terms:
            raw_scores += term.values[term.compute_bin_indices(data)]
        return raw_scores

    def contributions(self, data: matai.Dataset, columns: Array) -> Floats:
        """Return the terms' effects by feature. A pair's effect is divided equally."""
        contributions = np.zeros((len(data), len(data.features) + 1))
        contributions[:, -1] = self.intercepts[columns]
        for term in self.terms:
            effects = term.values[term.compute_bin_indices(data), columns] / len(term.binnings)
            contributions[:, [binning.feature for binning in term.binnings]] += effects[:, None]
        return contributions

    def build_sql_raw_scores(self, query: Query, cells: list[str]) -> list[str]:
        sums = [[query.format_number(intercept)] for intercept in self.intercepts]
        for term in self.terms:
            indices = [
                binning.define_bin_index(query, cells[binning.feature]) for binning in term.binnings
            ]
            index = indices[0]
            if len(indices) > 1:
                index = query.define(f"{index} * {term.binnings[1].bin_count} + {indices[1]}")
            for sum_terms, values in zip(sums, term.values.T.tolist(), strict=True):
                sum_terms.append(query.build_lookup(index, values, "0"))
        return [query.build_sum(sum_terms) for sum_terms in sums]

    def size(self) -> int:
        return len(self.terms)

    def training_importances(self) -> dict[str, float]:
        importances = np.zeros(len(self.schema.features))
        for term in self.terms:
            feature_indices = [binning.feature for binning in term.binnings]
            importances[feature_indices] += term.compute_importance() / len(term.binnings)
        return normalize_importances(self.schema.names, importances)

    def _list_features(self, term: Term) -> list[Attribute]:
        return [self.schema.features[binning.feature] for binning in term.binnings]

    def _iter_terms_by_importance(self) -> Iterator[tuple[str, Term]]:
        """Yield each term's name and its effects on the positive class, most important first."""
        for term in sorted(self.terms, key=Term.compute_importance, reverse=True):
            name = " and ".join(feature.name for feature in self._list_features(term))
            yield name, replace(term, values=get_raw_score_sign(self) * term.values)

    def charts(self) -> list[Chart]:
        return [
            self._build_effect_chart(term)
            if len(term.binnings) == 1
            else self._build_pair_chart(name, term)
            for name, term in list(self._iter_terms_by_importance())[:MAX_CHARTS]
        ]

    def _build_effect_chart(self, term: Term) -> Chart:
        (binning,) = term.binnings
        (feature,) = self._list_features(term)
        return Chart.from_effect(
            feature,
            tuple(self.get_printed_raw_score_names()),
            binning.bin_edges
            if len(binning.bin_edges)
            else binning.format_bin_labels(feature)[:-1],
            term.values.T,
            term.weights,
            term.standard_deviations.T,
        )

    def _build_pair_chart(self, name: str, term: Term) -> Chart:
        """Return a heat map of the raw score on which `term` has the largest effect."""
        y_feature, x_feature = self._list_features(term)
        y_labels = term.binnings[0].format_bin_labels(y_feature)
        x_labels = term.binnings[1].format_bin_labels(x_feature)
        score_index = int((term.weights @ np.abs(term.values)).argmax())
        is_occupied = term.weights.reshape(len(y_labels), -1) > 0
        y_indices = np.flatnonzero(is_occupied.any(axis=1))
        x_indices = np.flatnonzero(is_occupied.any(axis=0))
        effects = term.values[:, score_index].reshape(is_occupied.shape)
        return Chart(
            kind="heat",
            title=f"{name}: {self.get_printed_raw_score_names()[score_index]}",
            x_label=x_feature.name,
            y_label=y_feature.name,
            series_names=tuple(y_labels[index] for index in y_indices),
            labels=tuple(x_labels[index] for index in x_indices),
            values=effects[np.ix_(y_indices, x_indices)],
        )

    def _format_term_table(self, name: str, term: Term) -> str:
        """Tabulate the bins at evenly spaced quantiles, and the bin for missing values."""
        labels = term.binnings[0].format_bin_labels(self._list_features(term)[0])
        bin_indices = np.flatnonzero(term.weights[:-1])
        if len(bin_indices) > MAX_PRINTED_BINS:
            quantiles = np.linspace(1e-9, 1 - 1e-9, MAX_PRINTED_BINS) * term.weights[:-1].sum()
            bin_indices = np.unique(np.cumsum(term.weights[:-1]).searchsorted(quantiles))
        if term.weights[-1]:
            bin_indices = np.append(bin_indices, -1)
        rows = []
        for index in bin_indices:
            effects = term.values[index, :MAX_PRINTED_OUTPUTS]
            rows.append([labels[index], *(f"{effect:+z.3g}" for effect in effects)])
        return format_text_table(
            [name, *self.get_printed_raw_score_names()[:MAX_PRINTED_OUTPUTS]], rows
        )

    def describe(self) -> str:
        terms = list(self._iter_terms_by_importance())[:MAX_PRINTED_TERMS]
        intercepts = get_raw_score_sign(self) * self.intercepts
        intercept_text = ", ".join(f"{intercept:z.4g}" for intercept in intercepts)
        title = f"additive model for {self.schema.target.name}: {intercept_text}, plus"
        importances = [[name, f"{term.compute_importance():.3g}"] for name, term in terms]
        tables = [
            self._format_term_table(name, term) for name, term in terms if len(term.binnings) == 1
        ]
        return "\n\n".join(
            [
                f"{escape_control_characters(title)} {format_count(len(self.terms), 'term')}",
                format_text_table(["Term", "Mean effect, either way"], importances),
                *tables,
                "These are samples of the strongest terms. The html and svg formats draw them.",
            ]
        )

    def check(self, schema: Schema) -> None:
        require_array(self.intercepts, np.float64, (len(self.get_raw_score_names()),), "intercepts")
        require(all(isinstance(term, Term) for term in self.terms), "a term is malformed")
