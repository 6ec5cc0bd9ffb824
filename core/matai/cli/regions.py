from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import matai
from matai.cli import shared


def draw_regions(
    data: Annotated[Path, Argument(help="A data file.")],
    across: Annotated[str, Argument(metavar="X", help="The feature on the x axis.")],
    up: Annotated[str, Argument(metavar="Y", help="The feature on the y axis.")],
    out: Annotated[Path, Option("--out", "-o", help="A .png, .pdf or .svg file.")],
    learner: Annotated[
        str | None, Option("--learner", "-l", help="Fit this to the two attributes alone.")
    ] = None,
    model_file: Annotated[Path | None, Option("--model", help="Or draw a saved model.")] = None,
    target: shared.TargetOption = None,
    read: shared.ReadOption = None,
    seed: shared.SeedOption = 1,
    plugin: shared.PluginsOption = None,
    allow: shared.AllowOption = None,
) -> None:
    """Draw a model's decision regions over two attributes."""
    if (learner is None) == (model_file is None):
        raise matai.MataiError("Give either a learner with -l, or a saved model with --model.")
    shared.check_output_is_not_input(out, data, model_file)
    shared.load_plugins(plugin, allow)
    model = matai.load_model(model_file) if model_file else None
    target = target or (model.schema.target.name if model else None)
    rows = shared.load_data(data, shared.parse_dataset_settings(read, target=target))
    with shared.handle_plugin_errors():
        if model is None:
            axis_features = rows.get_attribute(across), rows.get_attribute(up)
            projected_data = rows.ignoring(
                feature.name for feature in rows.features if feature not in axis_features
            )
            model = matai.learner(str(learner)).fit(projected_data, seed)
        matai.draw_regions(model, rows, across, up, out)
