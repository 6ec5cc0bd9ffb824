from dataclasses import fields, replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import matai
from matai.cli import shared


def predict_rows(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="A saved model.")],
    data: Annotated[Path, Argument(help="Rows to predict, with or without the target.")],
    keep: Annotated[
        list[str] | None, Option("--keep", "--id", "-k", help="Copy a column to the output.")
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Explain each prediction.")] = False,
    row: Annotated[int | None, Option(min=1, help="Only this row, from 1.")] = None,
    form: Annotated[
        str | None, Option("--format", "-f", help="Draw one row's explanation: svg, dot or html.")
    ] = None,
    out: Annotated[Path | None, Option("--out", "-o", help="Write to this file.")] = None,
    read: shared.ReadOption = None,
    plugin: shared.PluginsOption = None,
) -> None:
    """Apply a saved model to a data file, giving CSV."""
    from matai.inspection.rendering import infer_format
    from matai.io.options import ReadOptions
    from matai.io.reading import read_rows, read_verbatim
    from matai.report.predictions import format_explanations, format_predictions_csv

    shared.check_output_is_not_input(out, model_file, data)
    if explain:
        form = form or infer_format(out)
    elif form or (out and out.suffix.lower() not in ("", ".csv", ".txt")):
        raise matai.MataiError(
            "Predictions are CSV, so end the name with .csv. Drawing needs --explain."
        )
    shared.load_plugins(plugin)
    model = matai.load_model(model_file)
    settings = shared.build_read_options(data, shared.parse_dataset_settings(read))
    options = ReadOptions(
        **{
            field.name: settings[field.name]
            for field in fields(ReadOptions)
            if field.name in settings
        }
    )
    rows = read_rows(data, model.schema, options)
    if (row or 0) > len(rows) or (form not in (None, "text") and not row and len(rows) != 1):
        raise matai.MataiError(f"Choose a --row from 1 to {len(rows)}.")
    row_indices = [row - 1] if row else list(range(len(rows)))
    kept_columns = read_verbatim(data, model.schema, keep, options) if keep else {}
    with shared.handle_plugin_errors():
        if not explain:
            text = format_predictions_csv(model, rows, row_indices, kept_columns)
        elif form == "text":
            text = format_explanations(model, rows, row_indices, kept_columns)
        else:
            explanation = model.explain(rows.take(row_indices))[0]
            explanation = replace(explanation, row_number=row_indices[0] + 1, source=data.name)
            return shared.write_drawing(model, str(form), out, explanation=explanation)
    shared.write_output(text, out)
