"""Column filters, compared with Weka, scikit-learn or a hand calculation."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition, feature_extraction, naive_bayes, preprocessing

import matai
from matai.registry import get_default_registry
from matai_filters.words import tokenize_text
from support import (
    DATA_DIRECTORY,
    load_example,
    make_dataset,
    needs_weka,
    run_matai,
    run_weka,
    write_text_file,
)

NAN = np.nan


def build_filter(name, **settings):
    return get_default_registry().build(matai.Filter, {"use": name, **settings})


def filter_to_columns(data, *filters):
    return matai.filtered(data, filters).to_pandas().iloc[:, :-1].to_dict("list")


def make_text_dataset(*rows, y=None):
    frame = pd.DataFrame({"note": rows, "y": y or [*"ab" * len(rows)][: len(rows)]})
    return matai.Dataset.from_pandas(frame, types={"note": "string"})


def test_impute_and_one_hot_match_hand_calculation():
    data = make_dataset(x=[1.5, NAN, 4.5, 1.5], c=["u", "v", None, "v"], y=[*"abab"])
    assert filter_to_columns(data, "impute", "one_hot") == {
        "x": [1.5, 2.5, 4.5, 1.5],
        "c=u": [1, 0, 0, 0],
        "c=v": [0, 1, 1, 1],
    }
    assert np.isnan(filter_to_columns(data, "one_hot")["c=u"][2])
    assert filter_to_columns(data.with_weights([1, 1, 4, 1]), "impute")["x"][1] == pytest.approx(
        3.5
    )


@pytest.mark.parametrize(
    ("name", "scale"),
    [("standardize", preprocessing.scale), ("normalize", preprocessing.minmax_scale)],
)
def test_scaling_equals_scikit_learn(name, scale):
    data = load_example("ionosphere")
    np.testing.assert_allclose(matai.filtered(data, [name]).X, scale(data.X), atol=1e-12)


def test_pca_equals_scikit_learn():
    data = load_example("glass")
    expected = decomposition.PCA(0.95).fit_transform(preprocessing.scale(data.X))
    np.testing.assert_allclose(abs(matai.filtered(data, ["pca"]).X), abs(expected), atol=1e-9)


def test_date_parts_match_the_calendar():
    data = make_dataset(on=pd.to_datetime(["2024-02-29 13:00", "1969-12-31 00:00"]), y=[*"ab"])
    assert filter_to_columns(data, "date_parts") == {
        "on year": [2024, 1969],
        "on month": [2, 12],
        "on day": [29, 31],
        "on weekday": ["Thu", "Wed"],
        "on hour": [13, 0],
    }


def test_equal_width_and_equal_frequency_bins_match_hand_calculation():
    data = make_dataset(x=[0, 1, 2, 3.5, 4, 12], y=[*"ababab"])
    assert filter_to_columns(data, "discretize method=width bins=3")["x"] == ["<= 4"] * 5 + ["> 8"]
    thirds = filter_to_columns(data, "discretize method=frequency bins=3")["x"]
    assert thirds == ["<= 1.5"] * 2 + ["(1.5, 3.75]"] * 2 + ["> 3.75"] * 2


@needs_weka
@pytest.mark.parametrize("name", ["labor", "glass", "ionosphere"])
def test_discretizing_and_cfs_equal_wekas(name, tmp_path):
    data = load_example(name)
    path = DATA_DIRECTORY / f"{name}.arff"
    reference = run_weka("weka.filters.supervised.attribute.Discretize", "-c", "last", "-i", path)
    expected = matai.load(write_text_file(tmp_path, "a.arff", reference)).X
    np.testing.assert_array_equal(matai.filtered(data, ["discretize"]).X, expected)
    weka_output = run_weka(
        "weka.attributeSelection.CfsSubsetEval",
        "-s",
        "weka.attributeSelection.BestFirst",
        "-i",
        path,
    )
    selected = re.search(r"Selected attributes: ([\d,]+)", weka_output)[1].split(",")
    assert matai.filtered(data, ["cfs"]).features == tuple(
        data.features[int(number) - 1] for number in selected
    )


@needs_weka
@pytest.mark.parametrize(
    ("by", "evaluator", "name"),
    [
        ("info_gain", "InfoGain", "labor"),
        ("gain_ratio", "GainRatio", "labor"),
        ("chi2", "ChiSquared", "labor"),
        ("chi2", "ChiSquared", "glass"),
        ("relieff", "ReliefF", "labor"),
        ("relieff", "ReliefF", "glass"),
        ("relieff", "ReliefF", "cpu"),
    ],
)
def test_feature_scores_equal_wekas(by, evaluator, name):
    ranker = "-s", "weka.attributeSelection.Ranker", "-i", DATA_DIRECTORY / f"{name}.arff"
    weka_output = run_weka(f"weka.attributeSelection.{evaluator}AttributeEval", *ranker)
    reference = re.findall(
        r"(?m)^ *(-?[\d.]+) +\d+ (.*)", weka_output.partition("Ranked attributes")[2]
    )
    actual = build_filter("select", by=by).rank_features(load_example(name))[1]
    assert actual == pytest.approx(
        {feature: float(score) for score, feature in reference}, abs=6e-4
    )


def test_select_ranks_by_pearson_correlation_and_keeps_a_fraction():
    data = load_example("cpu")
    expected = abs(np.corrcoef(data.X.T, data.y)[-1, :-1])
    measure, scores = build_filter("select").rank_features(data)
    assert measure == "correlation"
    assert [scores[name] for name in data.schema.names] == pytest.approx(expected)
    selected = matai.filtered(data, ["select by=correlation keep=0.5"]).schema.names
    assert set(selected) == {data.schema.names[index] for index in np.argsort(-expected)[:3]}


def test_categorical_correlation_matches_hand_calculation():
    # u is exactly class a. v and w each correlate with it by sqrt(1/3).
    scores = build_filter("select", by="correlation").rank_features(
        make_dataset(c=[*"uuvw"], y=[*"aabb"])
    )[1]
    assert scores["c"] == pytest.approx(0.5 + 0.5 / 3**0.5)


def test_forward_selection_finds_the_informative_features():
    x = np.random.default_rng(0).integers(2, size=(400, 6))
    data = matai.Dataset.from_pandas(pd.DataFrame(x).assign(y=x[:, 1] & x[:, 4]))
    assert matai.filtered(data, ["forward_select base=cart"]).schema.names == ["1", "4"]


def test_ordinal_column_is_split_in_category_order(tmp_path):
    path = write_text_file(tmp_path, "a.csv", "size,y\n" + "low,p\nhigh,q\ntop,q\n" * 9)
    data = matai.load(path, types={"size": "ordinal least < low < high < top"})
    matai.learner("cart").fit(data).save(tmp_path / "a.matai")
    model = matai.load_model(tmp_path / "a.matai")
    assert model.predict(pd.DataFrame({"size": ["least", "TOP"]})).tolist() == ["p", "q"]
    assert "size <= 2.5" in str(model)
    assert "2 for low, 3 for high" in model.draw("rules")
    assert filter_to_columns(data, "one_hot")["size"][:3] == [2, 3, 4]
    with pytest.raises(matai.DataError, match="lacks 'top'"):
        matai.load(path, types={"size": "ordinal low, high"})


def test_tokenizer_supports_non_latin_scripts():
    assert tokenize_text("Straße, ПРИВЕТ! हिन्दी ２ café") == [
        "strasse",
        "привет",
        "हिन्दी",
        "2",
        "café",
    ]
    assert tokenize_text("a東京都。") == ["a", "東", "京", "都", "東京", "京都"]


def test_word_counts_and_multinomial_bayes_equal_scikit_learn():
    rows = ["the cat sat on the mat", "The dog", "a cat, a dog", "mat and mat"]
    vectorizer = feature_extraction.text.CountVectorizer(token_pattern=r"\w+", ngram_range=(1, 2))
    counts = vectorizer.fit_transform(rows).toarray()
    actual = filter_to_columns(make_text_dataset(*rows), "words weighting=count ngrams=2")
    assert actual == dict(zip(vectorizer.get_feature_names_out(), counts.T.tolist(), strict=True))
    model = matai.learner("multinomial_nb filters=[{use: words, weighting: count, ngrams: 2}]")
    new_texts = ["the unseen cat", "dog dog"]
    reference = naive_bayes.MultinomialNB().fit(counts, [0, 1, 0, 1])
    np.testing.assert_allclose(
        model.fit(make_text_dataset(*rows)).predict_proba(pd.DataFrame({"note": new_texts})),
        reference.predict_proba(vectorizer.transform(new_texts)),
    )


def test_voting_accepts_text_if_one_member_does():
    data = make_text_dataset("good day", "bad day", "so good", "so bad").with_columns(
        {"x": [1, 1, 1, 1]}
    )
    learner = matai.learner("voting members=[{use: multinomial_nb, filters: [words]}, majority]")
    assert learner.fit(data).predict(data).tolist() == [*"abab"]


def test_tfidf_matches_hand_calculation():
    assert filter_to_columns(make_text_dataset("b b c", "c", "c d", "c"), "words max_words=2") == {
        "c": [0, 0, 0, 0],
        "b": [pytest.approx(np.log2(3) * 5), 0, 0, 0],
    }


def test_saved_model_predicts_new_texts_and_omits_training_texts(tmp_path):
    def write_arff(name, *rows):
        header = "@relation r\n@attribute note string\n@attribute y {p,q}\n@data\n"
        return str(write_text_file(tmp_path, name, header + "\n".join(rows)))

    rows = []
    for day in range(9):
        rows += [f"'good day {day}',p", f"'bad day {day}',q"]
    train = write_arff("a.arff", *rows)
    test = write_arff("b.arff", "'so good',p", "'very bad',q", "'good, truly',p")
    spec = "c45 filters=[impute,words]"
    assert matai.compare({"path": train, "test": test}, [spec]).scores.accuracy.tolist() == [1]
    run_matai("train", train, "-l", spec, "-s", "none", "-o", tmp_path / "a.matai")
    model = matai.load_model(tmp_path / "a.matai")
    assert model.predict(test).tolist() == [*"pqp"]
    assert model.schema.features[0].labels == ()


def test_sklearn_filter_matches_its_transformer():
    data = load_example("iris")
    robust = matai.filtered(data, ["sklearn estimator=sklearn.preprocessing.RobustScaler"])
    np.testing.assert_allclose(robust.X, preprocessing.robust_scale(data.X))
    counter = "sklearn estimator=sklearn.feature_extraction.text.CountVectorizer"
    assert matai.filtered(make_text_dataset("bb aa", "aa aa"), [counter]).X.tolist() == [
        [1, 1],
        [2, 0],
    ]


def test_cli_converts_with_filters_and_ranks_features(tmp_path):
    iris = DATA_DIRECTORY / "iris.arff"
    output_path = tmp_path / "a.csv"
    assert (
        "must not be cross-validated"
        in run_matai("convert", iris, output_path, "--filter", "cfs").stderr
    )
    assert output_path.read_text().startswith("petallength,petalwidth,class\n")
    assert run_matai("convert", iris, output_path, "--filter", "normalize").stderr == ""
    # Weka prints 1.418 for petallength.
    assert re.search(r"1 +petallength +1\.418", run_matai("data", iris, "--rank").stdout)
