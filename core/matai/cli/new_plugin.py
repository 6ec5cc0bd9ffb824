from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def create_plugin(
    name: Annotated[str, Argument(help="The component's name, such as my_learner.")],
    kind: Annotated[
        str, Option(help="learner, filter, splitter, evaluator or criterion.")
    ] = "learner",
) -> None:
    """Write an installable plugin package into ./matai-NAME."""
    from matai.testing.scaffold import write_plugin

    directory, component = write_plugin(name, kind, Path())
    print(
        f"Wrote {directory}. Next:\n\n    pip install -e ./{directory}\n    matai check {component}"
    )
