"""Voting."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

import matai
from matai import Builder
from matai.ensembles import Ensemble
from matai.helpers.ensembles import iter_member_seeds, pack_members


class Voting(matai.Learner):
    """The mean prediction, or the majority vote, of several learners.

    Kittler, Hatef, Duin and Matas (1998). Numeric predictions are always averaged. A tied hard
    vote goes to the first declared class, where Weka's Vote draws at random.
    """

    name = "voting"
    known_as = ("Vote",)

    members: tuple[matai.Learner, ...] = matai.param(
        ["cart", "random_forest", "gradient_boosting"], "The learners that vote."
    )
    vote: Literal["soft", "hard"] = matai.param(
        "soft", "Average probabilities, or count predicted classes."
    )
    weights: tuple[float, ...] | None = matai.param(None, "One for each member. By default, equal.")

    def completed(self, builder: Builder) -> Voting:
        if self.vote == "soft":
            self.reject_inner_decision_rules()
        weights = self.weights
        if weights is not None and (
            len(weights) != len(self.members) or min(weights) < 0 or not any(weights)
        ):
            raise matai.SpecError(
                f"Give {len(self.members)} weights, one for each member, none negative and "
                "not all zero.",
                ("weights",),
            )
        return self

    def list_base_learners(self) -> Sequence[matai.Learner]:
        return self.members

    def count_fits(self) -> int:
        return sum(member.count_fits() for member in self.members)

    def effective_capabilities(self) -> matai.Capabilities:
        capabilities = [member.overall_capabilities() for member in self.members]
        accepts_text = any(member.text for member in capabilities)
        return replace(matai.Capabilities.intersect(capabilities), weights=True, text=accepts_text)

    def train(self, data: matai.Dataset, seed: int) -> matai.Model:
        seeds = iter_member_seeds(self.members, seed)
        models = [
            member.fit(data, member_seed)
            for member, member_seed in zip(self.members, seeds, strict=True)
        ]
        member_weights = np.array(self.weights or [1.0] * len(models), np.float64)
        uses_hard_voting = self.vote == "hard" and bool(data.classes)
        return Ensemble(
            member_weights=member_weights / member_weights.sum(),
            uses_hard_voting=uses_hard_voting,
            **pack_members(models, data.schema),
        )


@matai.hookimpl
def matai_learners() -> list[type[matai.Learner]]:
    return [Voting]
