"""What learners and filters share: declared capabilities, and adapters for the rest."""

from dataclasses import replace
from typing import Any, ClassVar

from matai.components.capabilities import Capabilities
from matai.components.component import Component, derived_field
from matai.data.dataset import Dataset

# In this order, each is the `default_for` of a filter that converts unsupported features.
ADAPTER_KINDS = ("ordinal", "missing", "nominal", "numeric")


class Estimator(Component):
    capabilities: ClassVar[Capabilities] = Capabilities()
    # Filters, which the registry supplies.
    _adapters: tuple[Any, ...] = derived_field(())

    def effective_capabilities(self) -> Capabilities:
        """Return `capabilities`. Override this where they depend on parameters."""
        return self.capabilities

    def overall_capabilities(self) -> Capabilities:
        """Return its capabilities with its filters and adapters, as a wrapper needs them."""
        capabilities = self.effective_capabilities()
        if capabilities.supports_all_features:
            return capabilities
        adapted = {kind for adapter in self._adapters for kind in adapter.default_for}
        return replace(capabilities, **dict.fromkeys(adapted & vars(capabilities).keys(), True))

    def find_unsupported_reason(self, data: Dataset) -> str | None:
        """Return why it cannot take `data`, as words that follow its name, or None if it can."""
        return self.overall_capabilities().find_unsupported_reason(data)

    def select_adapters(self, data: Dataset) -> list[Any]:
        """Return the filters that adapt `data` to it. New rows may need imputation in any case."""
        capabilities = self.effective_capabilities()
        if capabilities.supports_all_features:
            return []
        is_nominal = data.schema.nominal_mask
        needs_adapter = {
            "missing": not capabilities.missing,
            "nominal": not capabilities.nominal and is_nominal.any(),
            "numeric": not capabilities.numeric and not is_nominal.all(),
        }
        return [
            adapter
            for adapter in self._adapters
            if any(map(needs_adapter.get, adapter.default_for))
        ]
