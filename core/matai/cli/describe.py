from typing import Annotated

from typer import Argument

import matai
from matai.cli import shared


def describe_component(
    name: Annotated[str, Argument(help="A name from `matai list`.")],
    plugin: shared.PluginsOption = None,
) -> None:
    """Show a component's parameters and capabilities."""
    shared.load_plugins(plugin)
    print(matai.describe(name))
