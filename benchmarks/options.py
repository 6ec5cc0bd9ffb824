"""The options of a benchmark run."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    """The parsed command line of run.py. Empty `learners` and `datasets` select everything."""

    directories: tuple[Path, ...]
    learners: tuple[str, ...]
    datasets: tuple[str, ...]
    weka_jars: tuple[Path, ...]
    baseline_python: Path | None
    is_quick: bool

    def select_learners(self, specs: tuple[str, ...] | list[str]) -> list[str]:
        """Return the `specs` whose learner name is selected by `--learners`."""
        return [spec for spec in specs if not self.learners or spec.split()[0] in self.learners]

    def require_baseline(self) -> Path:
        if self.baseline_python is None:
            raise SkippedPartError("it needs --baseline PYTHON")
        return self.baseline_python


class SkippedPartError(Exception):
    """A part lacks a peer or a data file that it needs."""
