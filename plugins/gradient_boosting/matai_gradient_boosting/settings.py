"""The parameters of gradient boosting."""

from typing import Literal

import matai
from matai.helpers.trees import DEPTH_HELP, MIN_LEAF_HELP


class BoostingParameters(matai.Learner):
    """The parameters of `GradientBoosting`, in a base class that `training` can import."""

    iterations: int | Literal["auto"] = matai.param(
        100,
        "The number of boosting rounds. auto averages one booster per inner fold, all stopped at "
        "the round with the lowest out-of-fold loss.",
        ge=1,
    )
    learning_rate: float = matai.param(0.1, "The shrinkage factor of each tree.", gt=0, le=1)
    max_leaves: int = matai.param(31, "The maximum number of leaves in a tree.", ge=2)
    min_leaf: float = matai.param(20.0, MIN_LEAF_HELP, gt=0)
    max_depth: int | None = matai.param(None, DEPTH_HELP, ge=1)
    l2: float = matai.param(0.1, "The L2 penalty on leaf values.", ge=0)
    min_gain: float = matai.param(0.0, "The minimum gain for a split: XGBoost's gamma.", ge=0)
    sample: float = matai.param(1.0, "The fraction of rows that each round uses.", gt=0, le=1)
    features: float = matai.param(1.0, "The fraction of features that each round uses.", gt=0, le=1)
    bins: int = matai.param(
        255, "The maximum number of bins for a numeric feature.", ge=2, le=65535
    )
    loss: Literal["squared", "absolute"] = matai.param(
        "squared", "The loss function for regression."
    )
    early_stopping: int | None = matai.param(
        None, "Stop after this many rounds without improvement on held-out rows.", ge=1
    )
    validation: float = matai.param(
        0.1, "The fraction of rows held out for early stopping.", gt=0, lt=1
    )
    folds: int = matai.param(5, "The number of inner folds for auto.", ge=2)
    max_iterations: int = matai.param(2000, "The maximum number of rounds for auto.", ge=1)
    seconds: float | None = matai.param(
        None, "A time limit, after which no round starts. Results then depend on the machine.", gt=0
    )
