from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import matai
from matai.base.errors import DataError
from matai.base.tables import format_text_table
from matai.cli import shared


def summarize_data(
    file: Annotated[Path, Argument(help="A data file.")],
    target: shared.TargetOption = None,
    ignore: shared.IgnoreOption = None,
    task: shared.TaskOption = None,
    read: shared.ReadOption = None,
    rank: Annotated[bool, Option("--rank", help="Rank the attributes instead.")] = False,
    by: Annotated[str | None, Option(help="The measure to rank by, as for `select`.")] = None,
) -> None:
    """Summarise a dataset: types, missing values, class balance and sources of score bias."""
    from matai.base.text import wrap_paragraph
    from matai.base.user_warnings import suppress_warnings
    from matai.data.audit import audit_dataset
    from matai.data.preparation import drop_identifiers, drop_missing_targets
    from matai.data.summary import DatasetSummary

    settings = shared.parse_dataset_settings(read, target=target, ignore=ignore, task=task)
    data = shared.load_data(file, settings)
    if rank or by:
        print(_format_feature_ranking(data, by))
        return
    print(DatasetSummary(data).to_text(), flush=True)
    with suppress(DataError), suppress_warnings():
        for warning in audit_dataset(drop_identifiers(drop_missing_targets(data))):
            print(f"\n{wrap_paragraph(f'Check: {warning}')}")


def _format_feature_ranking(data: matai.Dataset, measure_name: str | None) -> str:
    from matai.data.preparation import prepare_training_data
    from matai.registry import get_default_registry

    registry = get_default_registry()
    training_data = prepare_training_data(data)
    spec: dict[str, object] = {"use": registry.get_default(matai.Filter, "ranking")}
    if measure_name:
        spec["by"] = measure_name
    ranker = registry.build(matai.Filter, spec)
    reason = ranker.find_unsupported_reason(training_data) if measure_name else None
    if reason:
        raise DataError(f"Ranking {reason}.")
    measure, scores = ranker.rank_features(training_data)
    table_rows = [
        [str(rank), name, f"{score:.6f}"] for rank, (name, score) in enumerate(scores.items(), 1)
    ]
    return (
        f"{format_text_table(['Rank', 'Attribute', measure], table_rows)}\n\n"
        "This uses every row. To select attributes in a study, give a learner `filters`."
    )
