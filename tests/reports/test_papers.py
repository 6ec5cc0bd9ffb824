"""Exporting results: predictions, merged runs, published tables and LaTeX."""

import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import matai
from matai.report.score_plots import iter_score_plots
from support import (
    DATA_DIRECTORY,
    PROJECT_ROOT,
    REFERENCE_DIRECTORY,
    load_example,
    make_dataset,
    run_matai,
    write_text_file,
)

DATA_PATHS = [DATA_DIRECTORY / f"{name}.arff" for name in ("iris", "vote", "labor", "cpu")]
SETTINGS = {"splitter": "cv folds=5 repeats=2", "evaluators": ["accuracy", "auc", "rmse"]}
requires_tex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="TeX is not installed")


@pytest.fixture(scope="module")
def runs_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("runs")
    for name, learners in {"a": ["majority", "c45"], "b": ["majority", "cart", "knn"]}.items():
        matai.compare(DATA_PATHS, learners, out=directory / name, **SETTINGS)
    return directory


def test_predictions_have_file_row_numbers_and_passthrough_columns(tmp_path):
    targets = {number: "ab"[number % 20 >= 10] for number in range(1, 81)}
    # One missing target, and one mislabelled row.
    targets |= {3: "", 47: "b"}
    lines = [f"p{number},{number % 20},{target}" for number, target in targets.items()]
    path = write_text_file(tmp_path, "d.csv", "\n".join(["who,x,y", *lines]))
    dataset = {"path": path, "keep": "who"}
    results = matai.compare(
        [dataset], ["stump", "c45"], splitter="cv repeats=2", out=tmp_path / "out"
    )
    predictions = results.predictions
    fixed_columns = ["dataset", "learner", "repeat", "fold", "row", "truth", "prediction"]
    assert list(predictions.columns) == [*fixed_columns, "p(a)", "p(b)", "who"]
    assert len(predictions) == 79 * 4
    assert 3 not in set(predictions.row)
    assert (predictions.who == "p" + predictions.row.astype(str)).all()
    assert predictions.truth.tolist() == [targets[number] for number in predictions.row]
    is_correct = predictions.truth == predictions.prediction
    fold_keys = [predictions.learner, predictions.repeat, predictions.fold]
    accuracies = is_correct.groupby(fold_keys, sort=False).mean()
    np.testing.assert_allclose(accuracies, results.scores.accuracy)
    run_matai("report", tmp_path / "out", "--predictions", tmp_path / "p.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "p.csv"), predictions, check_dtype=False)
    assert results.table("csv", tables=["wrong"]).splitlines()[1:] == ["d,47,b,a,who=p47"]


def test_row_numbers_with_a_count_column_and_with_a_test_file(tmp_path):
    train_path = write_text_file(tmp_path, "t.csv", "x,n,y\n1,3,a\n2,0,a\n3,2,b\n4,1,b")
    results = matai.compare(
        [{"path": train_path, "count": "n"}], ["majority"], splitter="cv folds=2 repeats=1"
    )
    assert sorted(results.predictions.row) == [1, 1, 1, 3, 3, 4]
    test_path = write_text_file(tmp_path, "u.csv", "x,n,y\n1,1,a\n5,1,\n4,1,b")
    results = matai.compare([{"path": train_path, "test": test_path}], ["majority"])
    assert results.predictions.row.tolist() == [1, 3]


def test_merged_runs_match_a_single_run(runs_directory):
    directories = [runs_directory / "a", runs_directory / "b"]
    expected = matai.compare(DATA_PATHS, ["majority", "c45", "cart", "knn"], **SETTINGS)
    merged = matai.load_results(directories)
    for output_format in ("text", "csv", "latex"):
        assert merged.table(output_format, tests=True) == expected.table(output_format, tests=True)
    pd.testing.assert_frame_equal(merged.predictions, expected.predictions)
    settings = SETTINGS | {"evaluators": ["accuracy", "auc"]}
    subset = matai.compare(DATA_PATHS[:2], ["knn", "c45"], **settings)
    options = "--learners", "knn,c45", "--datasets", "iris", "--datasets", "vote", "-f", "csv"
    assert run_matai("report", *directories, *options).stdout.strip() == subset.table("csv")


def test_merge_skips_tests_on_different_folds_and_rejects_different_rows(runs_directory, tmp_path):
    learners = ["cart", "c45 confidence=0.1"]
    matai.compare(DATA_PATHS[:1], learners, out=tmp_path / "c", seed=2, **SETTINGS)
    merged = matai.load_results([runs_directory / "a", tmp_path / "c"], datasets=["iris"])
    verdicts = merged.summary(metric="accuracy").set_index("learner").verdict
    assert verdicts["c45"] == "better"
    assert verdicts[["cart", "c45 (c)"]].isna().all()
    assert "cart was tested on other folds" in merged.table(width=200)
    matai.compare(load_example("iris").take(range(140)), ["cart"], out=tmp_path / "d", **SETTINGS)
    with pytest.raises(matai.MataiError, match="has other rows"):
        matai.load_results([runs_directory / "a", tmp_path / "d"])


def test_run_reuses_fits_from_another_directory(runs_directory, tmp_path, caplog):
    spec = {"datasets": DATA_PATHS[:2], "learners": ["knn", "stump"], **SETTINGS}
    results = matai.run(spec, tmp_path, reuse=[runs_directory / "b"])
    assert "20 fits already stored, 20 to do" in caplog.text
    pd.testing.assert_frame_equal(results.scores, matai.run(spec).scores)


def test_ranks_and_holm_test_match_demsar():
    results = matai.load_results(REFERENCE_DIRECTORY / "demsar.csv")
    (comparison,) = results.build_comparisons()
    # The paper ranks a tie on voting as 2 and 3, which moves two means by 0.036.
    np.testing.assert_allclose(comparison.mean_ranks, [3.143, 2.000, 2.893, 1.964], atol=0.037)
    rows = [line.split(",") for line in results.table("csv", tables=["control"]).splitlines()[1:]]
    z_scores = {row[0].lstrip("'"): float(row[2] or 0) for row in rows}
    actual = [z_scores[learner] for learner in comparison.ranked_learners]
    np.testing.assert_allclose(actual, [0, 2.342, 0.512, 2.416], atol=0.075)
    assert [row[3].endswith("+") for row in rows] == [True, True, False, False]
    # Holm multiplies the smallest of the three p-values by 3, and the largest by 1.
    p_values = 2 * norm.sf([z_scores["+m+cf"], z_scores["+cf"]])
    adjusted_p_values = [float(row[3].rstrip(" +")) for row in rows[:3:2]]
    np.testing.assert_allclose(adjusted_p_values, p_values * [3, 1], rtol=0.05)


def test_published_means_are_ranked_but_not_tested(runs_directory, tmp_path):
    text = "Data set;Theirs\nIris;99,9 ± 0,1\nVOTE;10\nunknown;50\nAverage;53"
    sources = [runs_directory / "a", write_text_file(tmp_path, "paper.csv", text)]
    merged = matai.load_results(sources)
    comparison = merged.build_comparisons("accuracy")[0]
    assert comparison.complete_means[:, 2].tolist() == pytest.approx([0.999, 0.1])
    assert comparison.mean_ranks.tolist() == [2.5, 1.5, 2]
    assert comparison.count_wins_ties_losses("Theirs") == (0, 0, 0)
    merged.write_report(tmp_path / "page.html")
    assert "published means" in (tmp_path / "page.html").read_text("utf-8")
    with pytest.raises(matai.MataiError, match="same units"):
        matai.load_results(sources, metric="auc")


def test_parameter_sweep_has_a_score_column_and_a_plot(tmp_path):
    learners = ["majority", {"use": "cart", "max_depth": {"each": [2, 1]}, "prune": "none"}]
    results = matai.compare(DATA_PATHS[:1], learners, splitter="cv repeats=1", out=tmp_path)
    scores = pd.read_csv(tmp_path / "scores.csv")
    np.testing.assert_array_equal(scores.max_depth, np.repeat([np.nan, 2, 1], 10))
    (comparison,) = results.build_comparisons()
    *_, plot = iter_score_plots(comparison, comparison.tasks[0])
    figure = plot.draw()
    (line,) = figure.axes[0].lines
    assert plot.name == "iris-accuracy-by-max_depth"
    assert list(line.get_xdata()) == [1, 2]
    np.testing.assert_allclose(line.get_ydata(), 100 * scores.groupby("max_depth").accuracy.mean())
    assert line.get_gid() is None
    assert len(figure.legends) == 1


def test_categorical_parameter_sweep_has_named_ticks():
    learner = {"use": "cart", "max_depth": 2, "prune": "none"}
    learner["criterion"] = {"each": ["gini", "entropy"]}
    results = matai.compare(DATA_PATHS[:1], [learner], splitter="cv folds=2 repeats=1")
    (comparison,) = results.build_comparisons()
    *_, plot = iter_score_plots(comparison, comparison.tasks[0])
    tick_labels = plot.draw().axes[0].get_xticklabels()
    assert [label.get_text() for label in tick_labels] == ["gini", "entropy"]


def test_bias_and_variance_of_random_and_constant_classifiers():
    class RandomClass(matai.Learner):
        name = "coin"
        capabilities = matai.ANY_CLASSIFICATION

        def train(self, data, seed):
            return matai.learner("majority").fit(data.take(data.y == seed % 2))

    data = make_dataset(x=np.arange(200) % 7, y=np.repeat(["a", "b"], [150, 50]))
    results = matai.compare(data, ["majority", RandomClass], splitter="cv repeats=20")
    lines = results.table("csv", tables=["bias"]).splitlines()[1:]
    constant_terms, random_terms = (list(map(float, line.split(",")[2:])) for line in lines)
    assert constant_terms == [25, 25, 0]
    assert random_terms == pytest.approx([50, 25, 25], abs=4)


def test_readability_tradeoff_is_the_paired_difference():
    data = load_example("glass")
    results = matai.compare(data, ["stump", "knn k=1"], splitter="cv repeats=2")
    row = results.summary().iloc[1]
    expected = (
        f"stump, gives up {100 * row.difference:.2f} points of accuracy against knn "
        f"(95% interval over folds: {100 * row.low:.2f} to {100 * row.high:.2f})"
    )
    assert expected in results.table(width=300)
    results = matai.compare(data, ["stump", "c45", "random_forest"], splitter="holdout")
    assert "The best readable model, c45, gives up" in results.table(width=300)


def test_datasets_table_has_sizes_and_class_statistics(runs_directory):
    lines = matai.load_results(runs_directory / "a").table("csv", tables=["datasets"]).splitlines()
    assert lines[3:5] == ["vote,435,16,0,16,5.6,2,61.4", "labor,57,16,8,8,35.7,2,64.9"]


def compile_latex(directory, tables):
    """Assert that an article with `tables` compiles, and return the log."""
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    write_text_file(directory, "paper.tex", "\n".join([preamble, tables, r"\end{document}"]))
    options = "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape"
    command = ["pdflatex", *options, "paper.tex"]
    process = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    return process.stdout


@requires_tex
def test_latex_for_twelve_learners_on_forty_datasets_fits_the_page(tmp_path):
    frame = load_example("iris").to_pandas()
    datasets = []
    for index in range(40):
        name = f"WDBC_&_other-data_{index}" if index % 9 else f"W{'M' * 30}{index}"
        datasets.append(matai.Dataset.from_pandas(frame.sample(60, random_state=index), name=name))
    learners = ["majority", {"use": "cart", "prune": "none", "min_leaf": {"each": [*range(1, 12)]}}]
    results = matai.compare(datasets, learners, splitter="cv folds=3 repeats=2")
    detailed = results.table("latex", tests=True, digits=3)
    compact = results.table("latex", deviations=False, digits=1)
    log = compile_latex(tmp_path, f"{detailed}\n\\clearpage\n{compact}")
    assert not re.search("Overfull|too large", log)
    assert max(map(len, re.findall(r"\\caption\{(.*?)\}", detailed))) < 90
    assert rf"\textbf{{{100 * results.summary()['mean'][:12].max():.1f}}}" in compact
    assert "pm" not in compact


def test_paper_guide_commands_write_a_table_and_a_figure(tmp_path):
    guide = (PROJECT_ROOT / "docs" / "paper.md").read_text("utf-8")
    shutil.copytree(DATA_DIRECTORY, tmp_path / "data")
    for name, language in (("centroid.py", "python"), ("study.yaml", "yaml")):
        write_text_file(tmp_path, name, re.search(rf"(?s)```{language}\n(.*?)```", guide)[1])
    for line in re.findall(r"(?m)^matai (.*)", guide):
        process = run_matai(*line.split(), cwd=tmp_path)
        assert process.returncode == 0, process.stderr
    assert "centroid" in (tmp_path / "scores.tex").read_text("utf-8")
    figure_names = [path.name for path in (tmp_path / "figures").iterdir()]
    assert figure_names == ["classification-accuracy-critical-difference.pdf"]


CONSTANT_PLUGIN_TEMPLATE = """
import matai, numpy as np
class ConstantModel(matai.Model):
    def infer(self, data):
        return np.eye(len(self.classes))[[%d] * len(data)]
class Fixed(matai.Learner):
    name = "fixed"
    capabilities = matai.ANY_CLASSIFICATION
    def train(self, data, seed):
        return ConstantModel()
"""


def test_merge_separates_a_label_with_different_code_or_folds(tmp_path):
    options = "-l", "fixed", "-l", "majority", "-s", "holdout", "--no-report"
    for index, path in enumerate(DATA_PATHS[1:3]):
        plugin = write_text_file(tmp_path, "fixed.py", CONSTANT_PLUGIN_TEMPLATE % index)
        run_matai("compare", path, *options, "--plugin", plugin, "-o", tmp_path / f"v{index}")
    matai.compare(DATA_PATHS[1], ["majority"], splitter="holdout", seed=2, out=tmp_path / "seed")
    summary = matai.load_results([tmp_path / name for name in ("v0", "v1", "seed")]).summary()
    assert list(summary.learner.unique()) == ["fixed", "majority", "fixed (v1)", "majority (seed)"]


def test_published_tables_have_separate_columns_and_number_formats(tmp_path):
    (tmp_path / "b").mkdir()
    first = write_text_file(tmp_path, "t.csv", 'data,SVM\ncpu,"4,512 ± 30.5"\nservo,1.5 ± 0.2\n')
    second = write_text_file(tmp_path / "b", "t.csv", "data;SVM\ncpu;980,5 ± 3\nservo;1,250 ± 1\n")
    means = matai.load_results([first, second], metric="rmse").summary()["mean"]
    assert means.tolist() == [4512, 980.5, 1.5, 1.25]
    ambiguous = write_text_file(tmp_path, "u.csv", 'data,SVM\ncpu,"4,512 ± 300"\nservo,7 ± 1\n')
    with pytest.raises(matai.DataError, match="decimals or thousands"):
        matai.load_results(ambiguous, metric="rmse")


def test_passthrough_columns_come_from_the_test_file_and_are_stored_per_run(tmp_path):
    lines = [f"p{index},{index % 7},{'ab'[index % 2]}" for index in range(40)]
    train_path = write_text_file(tmp_path, "a.csv", "\n".join(["id,x,y", *lines]))
    test_path = write_text_file(tmp_path, "b.csv", "x,ID,y\n1,q1,a\n2,q2,\n3,q3,b\n")
    for columns in (["id"], []):
        dataset = {"path": str(train_path), "test": str(test_path), "keep": columns}
        matai.run({"datasets": [dataset], "learners": ["majority"]}, out=tmp_path / "out")
    first, second = (matai.load_results(tmp_path / "out", run).predictions for run in (1, 2))
    assert first[["row", "id"]].to_numpy().tolist() == [[1, "q1"], [3, "q3"]]
    assert "id" not in second


@requires_tex
def test_many_tables_and_greek_labels_compile(tmp_path):
    learners = [{"use": "majority", "label": "α-λ Ω"}, "stump"]
    results = matai.compare(DATA_PATHS[:3], learners, splitter="holdout repeats=2")
    metrics = ["accuracy", "auc", "kappa", "log_loss", "f1", "recall", "precision", "mcc"]
    compile_latex(tmp_path, results.table("latex", tests=True, metric=metrics))
