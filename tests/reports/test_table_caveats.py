"""Tables rank only what is comparable, and mark values that are estimates."""

import shutil

import numpy as np
import pytest

import matai
from matai.analysis.ranks import compute_ranks
from matai.report.overview import iter_overview_plots
from support import FAULTS_DIRECTORY, load_example, make_dataset, write_text_file

DEVIATIONS_DIRECTORY = FAULTS_DIRECTORY / "published-deviation-columns"
ROWS = "a,73.6,6.3,81.1,6.2\nb,78.5,3.1,80.1,6.3\nc,78.1,4.6,79.1,2.8\n"


def test_deviation_columns_are_not_ranked(tmp_path, caplog):
    datasets = [
        DEVIATIONS_DIRECTORY / f"{name}.csv" for name in ("alpha", "beta", "gamma", "delta")
    ]
    matai.compare(datasets, ["naive_bayes"], out=tmp_path / "run", splitter="cv repeats=1")
    with_deviations = shutil.copy(DEVIATIONS_DIRECTORY / "published.csv", tmp_path)
    lines = (DEVIATIONS_DIRECTORY / "published.csv").read_text("utf-8").splitlines()
    means = [",".join(np.take(line.split(","), [0, 1, 3])) for line in lines]
    without_deviations = write_text_file(tmp_path, "means.csv", "\n".join(means))
    (actual,) = matai.load_results([tmp_path / "run", with_deviations]).build_comparisons()
    (expected,) = matai.load_results([tmp_path / "run", without_deviations]).build_comparisons()
    assert actual.ranked_learners == ["naive_bayes", "TreeA", "NetB"]
    assert actual.friedman == expected.friedman
    assert "left out as deviations: 'TreeA std'" in caplog.text


@pytest.mark.parametrize(
    "header",
    [
        "A,A_sd,B,B_sd",
        "A,A (SE),B,B (SE)",
        "A,std,B,±",
        "A,A std. dev.,B,stdev B",
        "A,A rank,B,Average",
    ],
)
def test_other_spellings_of_statistic_columns_are_skipped(header, tmp_path):
    results = matai.load_results(
        write_text_file(tmp_path, "table.csv", f"Dataset,{header}\n{ROWS}")
    )
    assert results.build_comparisons()[0].ranked_learners == ["A", "B"]


@pytest.mark.parametrize(
    ("header", "column"), [("A,A écart,B,C", "A écart"), ("A,C,A std,D", "A std")]
)
def test_ambiguous_column_is_rejected_by_name(header, column, tmp_path):
    with pytest.raises(matai.DataError, match=f"column '{column}' may hold deviations"):
        matai.load_results(write_text_file(tmp_path, "table.csv", f"Dataset,{header}\n{ROWS}"))


def test_weak_learner_and_learner_named_like_a_statistic_are_ranked(tmp_path):
    table = write_text_file(tmp_path, "table.csv", f"Dataset,A,ZeroR,SE-Net,OneR\n{ROWS}")
    assert matai.load_results(table).build_comparisons()[0].ranked_learners == [
        "A",
        "ZeroR",
        "SE-Net",
        "OneR",
    ]


@pytest.mark.parametrize(
    ("published_means", "expected_ranks"),
    [
        # majority scores 37/57 = 64.912% on labor, and 267/435 = 61.379% on vote.
        (("64.91", "61.38"), [1.5, 1.5]),
        (("0.649", "0.614"), [1.5, 1.5]),
        (("64.90", "61.30"), [1, 1]),
        (("65", "61.39"), [2, 2]),
    ],
)
def test_means_are_ranked_at_the_published_precision(published_means, expected_ranks, tmp_path):
    datasets = [load_example("labor"), load_example("vote")]
    matai.compare(datasets, ["majority"], out=tmp_path / "run", splitter="cv folds=3 repeats=1")
    table = write_text_file(
        tmp_path, "paper.csv", "Dataset,Theirs\nlabor,{}\nvote,{}\n".format(*published_means)
    )
    (comparison,) = matai.load_results([tmp_path / "run", table]).build_comparisons()
    assert compute_ranks(comparison.ranking_scores)[:, 0].tolist() == expected_ranks


def test_fit_time_excludes_imports(tmp_path, monkeypatch):
    """A fake clock advances by 1 in each fit, and by 100 in the import."""
    clock = [0.0]
    monkeypatch.setattr("matai.base.timing.time", type("Clock", (), {"ticks": clock}))
    monkeypatch.setattr("matai.base.timing.time.perf_counter", lambda: clock[0], raising=False)
    write_text_file(
        tmp_path, "slow_import.py", "from matai.base.timing import time\ntime.ticks[0] += 100"
    )
    monkeypatch.syspath_prepend(tmp_path)

    class Importing(type(matai.learner("majority"))):
        def train(self, data, seed):
            import slow_import

            slow_import.time.ticks[0] += 1
            return super().train(data, seed)

    settings = {"splitter": "cv folds=3 repeats=1", "evaluators": ["fit_time"], "jobs": 1}
    results = matai.compare(load_example("iris"), [Importing], **settings)
    assert clock == [103]
    assert results.scores.fit_time.tolist() == [1, 1, 1]


def test_shared_fit_time_is_marked_as_an_estimate(tmp_path):
    depths = {"use": "cart", "prune": "none", "max_depth": {"each": [1, 3]}}
    matai.compare(load_example("iris"), [depths], out=tmp_path, splitter="holdout repeats=1")
    results = matai.load_results(tmp_path)
    table = results.table(metric="fit_time", width=300)
    assert "On iris: cart max_depth=1 has an estimated fit_time" in table
    assert "estimated" not in results.table(width=300)
    time_plot, size_plot = iter_overview_plots(results.build_comparisons()[0])
    assert "The time of cart max_depth=1 is estimated" in time_plot.caption
    assert "estimated" not in size_plot.caption


def test_measured_fit_time_is_not_marked_as_an_estimate():
    results = matai.compare(load_example("iris"), ["stump"], splitter="holdout repeats=1")
    time_plot, _ = iter_overview_plots(results.build_comparisons()[0])
    assert "time for one fit" in time_plot.caption
    assert "estimated" not in time_plot.caption


def test_summary_says_when_roc_area_is_defined_on_few_folds():
    data = make_dataset(x=np.arange(14) % 4, play=np.repeat(["yes", "no"], [9, 5]))
    summary = " ".join(matai.train(data, "naive_bayes").summary.split())
    assert "4 of 10 folds (8 rows)" in summary
    assert "mean over folds" not in matai.train(load_example("iris"), "naive_bayes").summary
