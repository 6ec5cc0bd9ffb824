"""Early stopping of boosting by a validation loss."""

import math
from dataclasses import dataclass


@dataclass(kw_only=True)
class EarlyStopping:
    """Tracks the round with the lowest validation loss, and signals when to stop.

    A loss is an improvement if it is below `best_loss * (1 - relative_tolerance) -
    absolute_tolerance`. `should_stop` becomes true after `stopping_rounds` rounds without one, plus
    `stopping_fraction` times `best_round`. Set `best_loss` and `best_round` to start from a
    baseline that the first round must improve on.
    """

    stopping_rounds: int
    stopping_fraction: float = 0.0
    relative_tolerance: float = 0.0
    absolute_tolerance: float = 0.0
    best_loss: float = math.inf
    best_round: int = 1
    should_stop: bool = False

    def record_loss(self, round_number: int, loss: float) -> bool:
        """Record the `loss` after round `round_number`, and return whether it is an improvement."""
        if loss < self.best_loss * (1 - self.relative_tolerance) - self.absolute_tolerance:
            self.best_round = round_number
            self.best_loss = loss
            self.should_stop = False
            return True
        last_round = self.best_round * (1 + self.stopping_fraction) + self.stopping_rounds
        self.should_stop = round_number >= last_round
        return False
