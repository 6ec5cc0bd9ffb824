"""The base class of C4.5 and PART: their split selection, and the validation of subclasses."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

import matai
from matai.helpers.trees import MIN_LEAF_HELP, Objective
from matai.trees import Nominal, Recipe, TreeLearner

if TYPE_CHECKING:
    from matai.kernels import Callback, SplitFinder


@dataclasses.dataclass(frozen=True)
class GainRatioChooser:
    """A `Recipe.chooser` that selects by gain ratio.

    Instances compare by value, so that consecutive folds can reuse one workspace.
    """

    min_leaf: float

    def __call__(self, finder: SplitFinder, data: matai.Dataset) -> Callback:
        from matai_c45.split_selection import create_gain_ratio_callback

        return create_gain_ratio_callback(finder, data, self.min_leaf)


class GainRatioLearner(TreeLearner):
    """A classifier that selects splits as C4.5 does, from the gains of `criterion`."""

    readable = True
    capabilities = matai.ANY_CLASSIFICATION
    # A subclass assigns a `matai.Criterion` instance, or redeclares this as a parameter.
    criterion: ClassVar[matai.Criterion | Objective] = Objective.ENTROPY
    # Inherited methods that training never calls, each with a hint for the error message.
    _unsupported_overrides: ClassVar[Mapping[str, str]] = {}

    confidence: float = matai.param(0.25, "Smaller values prune more.", gt=0, le=0.5)
    min_leaf: float = matai.param(2.0, MIN_LEAF_HELP, gt=0)

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for method, hint in cls._unsupported_overrides.items():
            if getattr(cls, method) is not getattr(TreeLearner, method):
                raise matai.MataiError(
                    f"{cls.__name__} overrides `{method}`, which would have no effect. {hint}"
                )
        if cls.capabilities.regression:
            raise matai.MataiError(
                f"{cls.__name__} declares regression, but gain ratio and error-based pruning "
                "require classes. Subclass matai.trees.TreeLearner instead."
            )
        is_parameter = "criterion" in cls.get_parameter_fields()
        if not is_parameter and not isinstance(cls.criterion, matai.Criterion | Objective):
            raise matai.MataiError(
                f"{cls.__name__}.criterion must be a matai.Criterion instance, not "
                f"{cls.criterion!r}. To select one by name, declare a parameter: "
                '`criterion: matai.Criterion = matai.param("gini", "The split criterion.")`.'
            )
        if "known_as" not in vars(cls):
            # A variant is not the method that other tools' names refer to.
            cls.known_as = ()

    def recipe(self, data: matai.Dataset) -> Recipe:
        """Return C4.5's recipe. An override can modify it with `dataclasses.replace`."""
        return Recipe(
            criterion=self.criterion,
            nominal=Nominal.ALL_CATEGORIES,
            min_leaf=self.min_leaf,
            chooser=GainRatioChooser(self.min_leaf),
        )

    def _resolve_recipe(self, data: matai.Dataset) -> Recipe:
        """Return `recipe(data)`, with the gain-ratio chooser updated to its `min_leaf`."""
        recipe = self.recipe(data)
        chooser = recipe.chooser
        if isinstance(chooser, GainRatioChooser) and chooser.min_leaf != recipe.min_leaf:
            return dataclasses.replace(recipe, chooser=GainRatioChooser(recipe.min_leaf))
        return recipe
