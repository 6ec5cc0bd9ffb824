"""Run import-linter on `pyproject.toml`, with the bundled plugins filled in for its placeholders.

import-linter takes no wildcard for top-level packages.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def main() -> int:
    names = sorted(path.parent.name for path in ROOT.glob("plugins/*/matai_*/__init__.py"))
    config = (ROOT / "pyproject.toml").read_text("utf-8")
    config = config.replace('"EACH_PLUGIN"', ", ".join(map(json.dumps, names)))
    config = config.replace("INDEPENDENT_PLUGINS", " | ".join(names))
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "imports.toml")
        path.write_text(config, "utf-8")
        return subprocess.call([Path(sys.executable).with_name("lint-imports"), path])


if __name__ == "__main__":
    sys.exit(main())
