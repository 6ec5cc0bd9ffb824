from typing import Annotated

import typer
from typer import Argument

from matai.base.text import format_count
from matai.cli import shared


def check_component(
    name: Annotated[str, Argument(help='A component, perhaps with settings: "cart prune=none".')],
    plugin: shared.PluginsOption = None,
    allow: shared.AllowOption = None,
) -> None:
    """Run the conformance suite on a component."""
    from matai.testing.suite import checks, run_checks

    shared.load_plugins(plugin, allow)
    suite = checks(name)
    failed_count = 0
    repeated_count = 0
    for check, failure, is_repeated in run_checks(suite):
        failed_count += failure is not None
        repeated_count += is_repeated
        if failure is None:
            print(f"ok    {check}", flush=True)
        elif not is_repeated:
            print(f"FAIL  {check}\n      {failure.message}", flush=True)
    if repeated_count:
        print(f"{format_count(repeated_count, 'more check')} failed for the same causes.")
    print(f"{len(suite) - failed_count} of {len(suite)} checks passed.")
    if failed_count:
        raise typer.Exit(1)
