from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import matai
from matai.cli import shared


def show_model(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="A saved model.")],
    form: shared.FormatOption = None,
    depth: shared.DepthOption = None,
    member: Annotated[
        list[int] | None, Option(help="An ensemble's member, from 1. Repeat it to go deeper.")
    ] = None,
    out: Annotated[Path | None, Option("--out", "-o", help="Write to this file.")] = None,
    plugin: shared.PluginsOption = None,
) -> None:
    """Print, draw or export a saved model."""
    from matai.components.metadata import get_metadata, with_metadata
    from matai.inspection.rendering import infer_format

    shared.check_output_is_not_input(out, model_file)
    shared.load_plugins(plugin)
    model = matai.load_model(model_file)
    with shared.handle_plugin_errors():
        for number in member or []:
            members = model.members()
            if not 1 <= number <= len(members):
                raise matai.MataiError(
                    f"There is no member {number}: the model has {len(members)}."
                )
            dataset_name = get_metadata(model).dataset_name
            model = with_metadata(members[number - 1], dataset_name=dataset_name)
        shared.write_drawing(model, form or infer_format(out), out, depth=depth)
