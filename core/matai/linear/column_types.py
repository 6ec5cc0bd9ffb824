"""Definitions that a design and its column statistics share."""

from typing import Literal

# The category code of a column that holds a numeric feature.
NUMERIC_CODE = -1

Scaling = Literal["deviation", "range", "numbers"]
