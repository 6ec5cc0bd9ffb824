"""The bundled splitters."""

import matai
from matai_splitters.predefined import FoldColumn, GroupCv, TestFile, TimeSeries
from matai_splitters.random import CrossValidation, Holdout, LeaveOneOut
from matai_splitters.weka import WekaCv


@matai.hookimpl
def matai_splitters() -> list[type[matai.Splitter]]:
    return [
        CrossValidation,
        WekaCv,
        Holdout,
        LeaveOneOut,
        GroupCv,
        TimeSeries,
        FoldColumn,
        TestFile,
    ]
