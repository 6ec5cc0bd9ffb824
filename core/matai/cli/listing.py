from matai.cli import shared


def list_components(plugin: shared.PluginsOption = None) -> None:
    """List the installed components, and any plugin that is broken."""
    from matai.registry import get_default_registry
    from matai.registry.reference import format_component_list

    shared.load_plugins(plugin)
    print(format_component_list(get_default_registry()))
