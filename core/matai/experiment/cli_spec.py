"""The experiment file that is equivalent to a `matai compare` command line."""

from itertools import count
from pathlib import Path
from typing import Any

from matai.base.files import write_text
from matai.experiment.shorthand import parse_component
from matai.experiment.yaml_text import dump_yaml


def build_cli_spec(
    paths: list[Path],
    dataset_settings: dict[str, Any],
    learners: list[str],
    splitter: str | None,
    evaluators: list[str],
    experiment_settings: dict[str, Any],
) -> dict[str, Any]:
    """Return the spec of an experiment that runs `learners` on the files in `paths`.

    `dataset_settings` apply to every file, and `experiment_settings` are further top-level keys.
    `learners`, `splitter` and `evaluators` are in the one-line syntax.
    """
    if "test" in dataset_settings:
        dataset_settings = dataset_settings | {
            "test": str(Path(dataset_settings["test"]).absolute())
        }
    files = [str(path.absolute()) for path in paths]
    spec = {
        "name": "compare",
        **experiment_settings,
        "datasets": [
            {"path": file, **dataset_settings} if dataset_settings else file for file in files
        ],
        "learners": [parse_component(learner) for learner in learners] or None,
        "splitter": parse_component(splitter),
        "evaluators": [parse_component(evaluator) for evaluator in evaluators] or None,
    }
    return {key: value for key, value in spec.items() if value is not None}


def write_experiment_file(spec: dict[str, Any], output_directory: Path) -> None:
    """Write `spec` as YAML in `output_directory`, unless an identical file is there.

    A file with other contents may be the user's, so a numbered name is used instead of replacing
    it.
    """
    text = dump_yaml(spec)
    for number in count(1):
        path = output_directory / (
            "experiment.yaml" if number == 1 else f"experiment-{number}.yaml"
        )
        if not path.exists():
            write_text(path, text)
        if path.is_file() and path.read_bytes() == text.encode():
            return
