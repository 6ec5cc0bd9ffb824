"""The options with which an alternating tree is grown."""

from typing import NamedTuple


class GrowthOptions(NamedTuple):
    """At most `rounds` rounds, with paths of up to `max_depth` tests.

    `is_logit` selects LogitBoost instead of AdaBoost. `search` is one of `SEARCH_STRATEGIES`.
    """

    rounds: int
    max_depth: int | None
    is_logit: bool
    search: str = "all"
