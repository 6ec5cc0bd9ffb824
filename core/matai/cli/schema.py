from matai.cli import shared


def print_schema(plugin: shared.PluginsOption = None) -> None:
    """Print a JSON Schema of experiment files, for editors."""
    import json

    from matai.experiment.json_schema import build_experiment_schema
    from matai.registry import get_default_registry

    shared.load_plugins(plugin)
    print(json.dumps(build_experiment_schema(get_default_registry()), indent=1, default=str))
