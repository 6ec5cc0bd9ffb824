from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import matai
from matai.cli import shared


def convert_file(
    source: Annotated[Path, Argument(metavar="IN", help="A data file.")],
    out: Annotated[Path, Argument(help="Ends with .arff, .csv, .tsv or .parquet.")],
    target: shared.TargetOption = None,
    task: shared.TaskOption = None,
    read: shared.ReadOption = None,
    filters: Annotated[
        list[str] | None, Option("--filter", help='Fitted to every row, such as "select keep=5".')
    ] = None,
    seed: shared.SeedOption = 1,
    plugin: shared.PluginsOption = None,
    allow: shared.AllowOption = None,
) -> None:
    """Write a dataset in another format, perhaps filtered."""
    shared.check_output_is_not_input(out, source)
    shared.load_plugins(plugin, allow)
    settings = shared.parse_dataset_settings(read, target=target, task=task)
    data = shared.load_data(source, settings)
    if filters:
        with shared.handle_plugin_errors():
            data = matai.filtered(data, filters, seed)
    else:
        data = _drop_columns(data, shared.build_read_options(source, settings).get("ignore", []))
    matai.save(data, out)


def _drop_columns(data: matai.Dataset, columns: list[str | int]) -> matai.Dataset:
    names = {data.get_attribute(column).name for column in columns}
    indices = (index for index, name in enumerate(data._table.names) if name not in names)
    return data._replace(_table=data._table.select(indices))
