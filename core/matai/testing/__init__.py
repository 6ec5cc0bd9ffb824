"""The conformance suite, for `matai check` and for pytest.

@pytest.mark.parametrize("check", matai.testing.checks("my_learner"), ids=str)
def test_passes_conformance_check(check):
    check()
"""

from matai.testing.suite import Check, checks

__all__ = ["Check", "checks"]
