"""Loading the data files, and selecting the groups that the parts use."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import matai
from matai.data.preparation import prepare_training_data
from options import Options, SkippedPartError

SMALL_MAX_ROWS = 1_500
# This excludes Adult, Bank Marketing and MAGIC from the two-class files.
TWO_CLASS_MAX_ROWS = 10_000
# These span typical sizes and feature types.
TYPICAL_NAMES = ("diabetes", "credit.g", "vehicle", "sick", "splice", "spambase")
QUICK_TYPICAL_NAMES = ("diabetes", "credit.g", "sick")

DataFiles = dict[Path, matai.Dataset]


@cache
def load_file(path: Path) -> matai.Dataset:
    return prepare_training_data(matai.load(path))


def count_values(data: matai.Dataset) -> int:
    return len(data) * len(data.features)


def load_files(
    options: Options, predicate: Callable[[matai.Dataset], bool] = lambda data: True
) -> DataFiles:
    """Return the files that satisfy `--datasets` and `predicate`, by increasing size."""
    files = {
        path: load_file(path)
        for directory in options.directories
        for path in sorted(directory.iterdir())
        if not options.datasets or path.name.startswith(tuple(f"{n}." for n in options.datasets))
    }
    selected = [(path, data) for path, data in files.items() if predicate(data)]
    if not selected:
        raise SkippedPartError("no data file is suitable")
    return dict(sorted(selected, key=lambda item: count_values(item[1])))


def is_small(data: matai.Dataset) -> bool:
    return len(data) <= SMALL_MAX_ROWS


def load_small_files(options: Options) -> DataFiles:
    return load_files(options, lambda data: bool(data.classes) and is_small(data))


def load_two_class_files(options: Options) -> DataFiles:
    return load_files(
        options, lambda data: len(data.classes) == 2 and len(data) <= TWO_CLASS_MAX_ROWS
    )


def load_typical_files(options: Options) -> DataFiles:
    names = options.datasets or (QUICK_TYPICAL_NAMES if options.is_quick else TYPICAL_NAMES)
    return load_files(options, lambda data: data.name in names)
