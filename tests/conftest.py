import pytest
from hypothesis import HealthCheck, settings

from matai.registry import get_default_registry
from nan_guard import pytest_configure  # noqa: F401

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("support")


@pytest.fixture(autouse=True)
def _restore_registry():
    registry = get_default_registry()
    entries = {kind: dict(kind_entries) for kind, kind_entries in registry.entries.items()}
    yield
    registry.entries = entries
    registry.plugin_files = {}
    registry.allowed_packages = frozenset()
