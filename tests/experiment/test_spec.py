import json
import shutil

import pytest

import matai
from matai.api import prepare_experiment
from matai.experiment.yaml_text import parse_yaml
from support import DATA_DIRECTORY, PROJECT_ROOT, run_matai

DATASETS_LINE = "datasets: [iris.arff]\n"
EXAMPLES = sorted((PROJECT_ROOT / "experiments").glob("*.yaml"))


@pytest.fixture
def read_spec(tmp_path):
    shutil.copy(DATA_DIRECTORY / "iris.arff", tmp_path)

    def write_and_read(text):
        (tmp_path / "trial.yaml").write_text(text)
        return prepare_experiment(tmp_path / "trial.yaml")

    return write_and_read


@pytest.mark.parametrize(
    ("text", "line", "expected_message"),
    [
        (DATASETS_LINE + "lerners: [cart]", 2, "Did you mean 'learners'"),
        (DATASETS_LINE + "learners:\n  - cart\n  - adtre", 4, "Did you mean 'adtree'"),
        (
            DATASETS_LINE + "learners:\n  - use: adtree\n    iteratons: 5",
            4,
            "Did you mean 'iterations'",
        ),
        (
            DATASETS_LINE
            + "learners:\n  - use: bagging\n    base:\n      use: cart\n      max_depth: 0",
            6,
            "at least 1",
        ),
        (DATASETS_LINE + "learners: [{use: cart, prune: nome}]", 2, "Did you mean 'none'"),
        (DATASETS_LINE + "learners: [{use: adtree, iterations: true}]", 2, "an integer"),
        (
            DATASETS_LINE + "learners: [{use: tune, grid: {depth: [1]}}]",
            2,
            "Did you mean 'max_depth'",
        ),
        (DATASETS_LINE + "learners: [{iterations: 5}]", 2, "`use`"),
        (DATASETS_LINE + "learners: [cart, cart]", 2, "own `label`"),
        (DATASETS_LINE + "learners: [cart]\nbaseline: kart", 3, "Did you mean 'cart'"),
        (DATASETS_LINE + "learners: [cart]\nevaluators: [rmse]", 3, "No evaluator supports"),
        (DATASETS_LINE + "learners: [cart]\nsplitter: {use: cv, folds: 1}", 3, "at least 2"),
        (DATASETS_LINE + "learners: [cart]\nseed: one", 3, "integer"),
        (DATASETS_LINE + "learners: [cart]\npositive: setosa", 3, "Iris-setosa"),
        (DATASETS_LINE + "learners: [cart]\nlearners: [id3]", 3, "twice"),
        (DATASETS_LINE + "learners:\n\t- cart", 3, "not tabs"),
        (DATASETS_LINE + "learners: [cart\nseed: 1", 2, "Close the bracket"),
        (DATASETS_LINE + "learners: !!python/object/apply:os.getcwd []", 2, "not allowed"),
        (DATASETS_LINE + "learners: &all [*all]", 2, "refers to itself"),
        ("learners: [cart]", 1, "`datasets` is missing"),
        ("learners: [cart]\ndatasets:\n  - irs.arff", 3, "Did you mean 'iris.arff'"),
        (
            "learners: [cart]\ndatasets:\n  - path: iris.arff\n    targt: class",
            4,
            "Did you mean 'target'",
        ),
        ("learners: [cart]\ndatasets: [iris.arff, '*.arff']", 2, "Two datasets"),
        (DATASETS_LINE + "name: 'trial\nseed: 1", 2, "Close the bracket or quote"),
        (DATASETS_LINE + "learners: [[cart], {use: id3\nseed: 1", 2, "Close the bracket"),
        (DATASETS_LINE + "learners: [cart]\n  seed: 1", 3, "Check the indentation"),
        ("datasets: *.arff", 1, "starts with *"),
        ("datasets: [*.arff]", 1, "starts with *"),
        ('datasets: "C:\\data"', 1, "backslashes"),
        ('datasets: "C:\\Users"', 1, "backslashes"),
        (DATASETS_LINE + "---\nseed: 1", 2, "one experiment"),
        ("", 1, "Expected a mapping"),
    ],
)
def test_spec_error_reports_file_line_and_hint(read_spec, text, line, expected_message):
    with pytest.raises(matai.MataiError) as error_info:
        read_spec(text)
    assert f"trial.yaml, line {line}:" in str(error_info.value)
    assert expected_message in str(error_info.value)


def test_yaml_exceeding_limits_is_rejected():
    layers = [
        "l0: &l0 [x]",
        *(f"l{level}: &l{level} [{f'*l{level - 1},' * 9}]" for level in range(1, 12)),
    ]
    for text in ("\n".join(layers), "[" * 5000):
        with pytest.raises(matai.MataiError, match="more than"):
            parse_yaml(text)


def test_labels_are_unique_and_name_varied_parameters(read_spec):
    experiment = read_spec(
        DATASETS_LINE
        + """learners:
        - id3
        - {use: adtree, iterations: {each: [10, 20]}}
        - {use: bagging, label: Bag, base: {use: cart, max_depth: {each: [1, null]}}}
        - cart
        - cart prune=1e-2
        """
    )
    assert list(experiment.learners) == [
        "id3",
        "adtree iterations=10",
        "adtree iterations=20",
        "Bag max_depth=1",
        "Bag max_depth=none",
        "cart",
        "cart prune=0.01",
    ]
    assert experiment.learners["Bag max_depth=1"].base.max_depth == 1


def test_one_line_syntax_is_equivalent_to_mapping():
    spec = {"use": "adaboost", "base": {"use": "cart", "max_depth": 2}}
    for text in (
        "adaboost base={use: cart, max_depth: 2}",
        "adaboost base=cart base.max_depth=2",
        json.dumps(spec),
    ):
        assert matai.learner(text).spec == matai.learner(spec).spec


def test_json_schema_accepts_examples_and_rejects_unknown_parameter():
    jsonschema = pytest.importorskip("jsonschema", exc_type=ImportError)
    validator = jsonschema.Draft202012Validator(json.loads(run_matai("schema").stdout))
    for path in EXAMPLES:
        validator.validate(parse_yaml(path.read_text())[0])
    assert not validator.is_valid({"datasets": ["a"], "learners": [{"use": "cart", "depth": 1}]})


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_example_experiment_runs_without_failures(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    results = matai.run(parse_yaml(path.read_text())[0] | {"splitter": "cv folds=3 repeats=1"})
    assert not results.failures
    assert max(map(len, results.table(tests=True).splitlines())) <= 80
