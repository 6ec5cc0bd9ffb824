"""Finding plugins, and building components by name."""

from matai.registry.catalogue import KINDS, Registry
from matai.registry.discovery import get_default_registry, load_plugin_file, load_plugin_source

__all__ = ["KINDS", "Registry", "get_default_registry", "load_plugin_file", "load_plugin_source"]
