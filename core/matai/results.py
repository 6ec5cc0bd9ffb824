"""The results of an experiment: scores, predictions, comparisons and reports."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from matai.analysis.comparison import AnalysisOptions, Comparison, build_comparisons
from matai.base.errors import MataiError, quote_text
from matai.base.files import FilePath, write_atomically, write_text
from matai.base.tables import format_html_table
from matai.base.user_warnings import log_warning
from matai.experiment.scoring import CellStatus, ScoreTable
from matai.experiment.shorthand import format_spec
from matai.io.writing import iter_csv_lines
from matai.report.formats import build_records, build_tables, format_comparisons
from matai.report.predictions import StoredPredictions

if TYPE_CHECKING:
    import pandas as pd

MetricNames = str | Sequence[str] | None


def _format_parameter_value(value: object) -> object:
    return value if type(value) in (int, float, str) else format_spec(value, True)


class Results:
    """The results of an experiment, as returned by `matai.run` and `matai.load_results`.

    The methods that take `**options` accept `metric`, `baseline`, `test`, `post_hoc`, `alpha`,
    `rope`, `digits` and `deviations`, which `build_comparisons` describes.
    """

    def __init__(self, score_table: ScoreTable, output_directory: Path | None = None) -> None:
        self.score_table = score_table
        self.output_directory = output_directory

    def _iter_score_rows(self, include_curves: bool) -> Iterator[list[Any]]:
        """Yield the header, and then a row for each cell and fold."""
        manifest = self.score_table.manifest
        columns = ["dataset", "learner"]
        if include_curves:
            columns.append("fraction")
        columns += ["repeat", "fold", *(metric.label for metric in manifest.metrics)]
        variants = {label: values for label, (_, values) in manifest.variants.items()}
        names = list(dict.fromkeys(name for values in variants.values() for name in values))
        yield [*columns, *(f"each {name}" if name in columns else name for name in names)]
        for cell in manifest.cells:
            if not cell.key or cell.unsupported_reason:
                continue
            prefix: list[Any] = [cell.dataset, cell.learner]
            if include_curves:
                prefix.append(cell.fraction)
            elif cell.fraction != 1:
                continue
            parameters = variants.get(cell.learner, {})
            suffix = [
                _format_parameter_value(parameters[name]) if name in parameters else np.nan
                for name in names
            ]
            task = self.score_table.get_task(cell)
            scores = [
                self.score_table.get_fold_scores(cell, metric).tolist()
                for metric in manifest.metrics
            ]
            for row in zip(task.repeat_numbers, task.fold_numbers, *scores, strict=True):
                yield [*prefix, *row, *suffix]

    def _build_score_frame(self, include_curves: bool) -> pd.DataFrame:
        import pandas as pd

        columns, *rows = self._iter_score_rows(include_curves)
        return pd.DataFrame(rows, columns=columns)

    @cached_property
    def scores(self) -> pd.DataFrame:
        """A DataFrame with a row for each dataset, learner, repeat and fold, as in scores.csv."""
        return self._build_score_frame(include_curves=False)

    @cached_property
    def curves(self) -> pd.DataFrame:
        """A DataFrame like `scores`, with rows for each `fraction` of the learning curve."""
        return self._build_score_frame(include_curves=True)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A DataFrame with a row for each dataset, learner, repeat and tested row.

        The dataset's `keep` columns come last.
        """
        import pandas as pd

        stored = StoredPredictions(self.score_table)
        frames = [*map(pd.DataFrame, stored.iter_blocks())] or [pd.DataFrame()]
        return pd.concat(frames, ignore_index=True).reindex(columns=stored.columns)

    def write_predictions(self, path: FilePath) -> None:
        """Write `predictions` to `path` as CSV, one learner at a time. Returns None."""
        with (
            write_atomically(path) as temporary_path,
            temporary_path.open("w", encoding="utf-8", newline="") as file,
        ):
            file.writelines(iter_csv_lines(StoredPredictions(self.score_table).iter_rows()))

    @cached_property
    def picks(self) -> pd.DataFrame:
        """A DataFrame of what each fold's model selected on inner folds, such as parameters."""
        import pandas as pd

        rows = []
        for cell in self.score_table.manifest.cells:
            task = self.score_table.get_task(cell)
            folds = zip(
                task.repeat_numbers,
                task.fold_numbers,
                self.score_table.read_details(cell),
                strict=True,
            )
            rows += [
                {"dataset": cell.dataset, "learner": cell.learner, "repeat": repeat, "fold": fold}
                | details
                for repeat, fold, details in folds
                if details and cell.fraction == 1
            ]
        return pd.DataFrame(rows)

    @property
    def failures(self) -> list[str]:
        """A list with one message for each learner and dataset on which a fit failed."""
        messages = []
        for cell in self.score_table.manifest.cells:
            issue = self.score_table.get_issue(cell)
            if issue and issue.status is CellStatus.FAILED:
                messages.append(f"On {cell.dataset}, {cell.learner} {issue.message}")
        return messages

    def build_comparisons(self, metric: MetricNames = None, **options: Any) -> list[Comparison]:
        """Return a list with a `Comparison` for each task type and metric.

        `metric` is one or more evaluators, by default those of the run. Any other is computed from
        the stored predictions, without fitting.

        `options` are `baseline` (a learner's label), `test` ("t" or "bayes"), `post_hoc`
        ("wilcoxon" or "nemenyi"), `alpha` (the significance level), `rope` (the half-width of the
        region of practical equivalence), `digits` (decimals in tables) and `deviations` (whether
        tables show standard deviations).
        """
        names = [metric] if isinstance(metric, str) else metric
        metrics = (
            [self.score_table.resolve_metric(name) for name in names]
            if names
            else self.score_table.manifest.metrics
        )
        comparisons = build_comparisons(self.score_table, metrics, AnalysisOptions(**options))
        if not comparisons:
            raise MataiError(
                f"{quote_text(metrics[0].label)} is for {metrics[0].task}, and no dataset "
                "has that task. Choose another `metric`."
            )
        return comparisons

    def table(
        self,
        form: str = "text",
        *,
        tests: bool = False,
        width: int = 80,
        tables: Sequence[str] = (),
        **options: Any,
    ) -> str:
        """Return the comparison tables as a string.

        `form` is "text", "markdown", "latex", "csv" or "json". `tests` adds confidence intervals,
        p-values and ranks. `width` is the maximum line length of text. `tables` selects tables by
        name. `options` are passed to `build_comparisons`.
        """
        return format_comparisons(self.build_comparisons(**options), form, tests, width, tables)

    def summary(self, **options: Any) -> pd.DataFrame:
        """Return a DataFrame of means, standard deviations and tests against the baseline.

        It has a row for each dataset, learner and metric. `options` are passed to
        `build_comparisons`.
        """
        import pandas as pd

        return pd.DataFrame(
            [
                row
                for comparison in self.build_comparisons(**options)
                for row in build_records(comparison)
            ]
        )

    def _write_scores(self, path: Path, include_curves: bool) -> None:
        with (
            write_atomically(path) as temporary_path,
            temporary_path.open("w", encoding="utf-8", newline="") as file,
        ):
            file.writelines(iter_csv_lines(self._iter_score_rows(include_curves)))

    def write_output_file(self, output_directory: Path, name: str) -> bool:
        """Write `name` (scores.csv, curves.csv or report.html) into `output_directory`.

        Returns False, with a warning, if permission is denied, as when Excel has the file open.
        Otherwise returns True. curves.csv is created only for a run with a learning curve.
        """
        path = output_directory / name
        has_curves = any(cell.fraction < 1 for cell in self.score_table.manifest.cells)
        try:
            if name == "report.html":
                self.write_report(path)
            elif name != "curves.csv":
                self._write_scores(path, include_curves=False)
            elif has_curves or path.exists():
                self._write_scores(path, include_curves=True)
        except MataiError as error:
            if not isinstance(error.__cause__, PermissionError):
                raise
            log_warning(
                f"{path} is out of date, since it cannot be written. If another program has it "
                "open, close that and run again: the fits are stored."
            )
            return False
        return True

    def write_report(self, path: FilePath, **options: Any) -> None:
        """Write the HTML report to `path`. Returns None.

        `options` are passed to `build_comparisons`.
        """
        from matai.report.page import render_report_html

        write_text(path, render_report_html(self.build_comparisons(**options)))

    def write_figures(
        self, folder: FilePath, form: str = "pdf", only: Sequence[str] = (), **options: Any
    ) -> list[Path]:
        """Write the report's plots into the directory `folder`, and return their paths.

        `form` is "pdf", "svg" or "png". `only` selects the plots whose names contain one of its
        strings. `options` are passed to `build_comparisons`.
        """
        from matai.report.page import write_figures

        return write_figures(self.build_comparisons(**options), Path(folder), form, only)

    def __str__(self) -> str:
        return self.table()

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from matai.plotting.figures import render_inline_svg, use_plot_style
        from matai.report.overview import iter_overview_plots

        comparisons = self.build_comparisons()
        parts = []
        for table in build_tables(comparisons, tests=False):
            rows = [[name, *map(str, values)] for name, values in (*table.rows, *table.footer_rows)]
            parts.append(
                format_html_table(table.headers, rows, " ".join([f"{table.title}.", *table.notes]))
            )
        with use_plot_style():
            parts += [
                render_inline_svg(plot)
                for plot in iter_overview_plots(comparisons[0])
                if not plot.needs_legend
            ]
        return "".join(parts)
