"""The bundled filters."""

import matai
from matai_filters import (
    dates,
    discretization,
    encoding,
    feature_selection,
    resampling,
    scaling,
    smote,
    words,
)


@matai.hookimpl
def matai_filters() -> list[type[matai.Filter]]:
    return [
        *encoding.FILTERS,
        dates.DateParts,
        *scaling.FILTERS,
        *discretization.FILTERS,
        *feature_selection.FILTERS,
        smote.Smote,
        *resampling.FILTERS,
        words.Words,
    ]
