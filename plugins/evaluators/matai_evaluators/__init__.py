"""The bundled evaluators."""

import matai
from matai_evaluators import classification, probabilities, regression, resources


@matai.hookimpl
def matai_evaluators() -> list[type[matai.Evaluator]]:
    return [
        *classification.EVALUATORS,
        *regression.EVALUATORS,
        *probabilities.EVALUATORS,
        *resources.EVALUATORS,
    ]
