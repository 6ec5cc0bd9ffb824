"""Migrating the contents of an older model file."""

from typing import Any

_RENAMED_FIELDS = {"matai_tune.TunedModel": {"chosen": "base"}}
_MOVED_CLASSES = {"matai_potential.GainsModel": "matai.trees.gains:GainsModel"}


def migrate_from_version_1(contents: dict[str, Any]) -> dict[str, Any]:
    """Return version-1 `contents` as version 2.

    Version 1 listed an attribute as [name, kind, labels], and named a class by its package alone.
    """
    schemas = [
        [{"name": name, "kind": kind, "labels": labels} for name, kind, labels in attributes]
        for attributes in contents["schemas"]
    ]
    return contents | {
        "version": 2,
        "schemas": schemas,
        "model": _migrate_version_1_value(contents["model"]),
    }


def migrate_from_version_2(contents: dict[str, Any]) -> dict[str, Any]:
    """Return version-2 `contents` as version 3.

    Version 3 adds optional fields, and names bundled classes without their modules. Both spellings
    resolve to the same classes.
    """
    return contents | {"version": 3}


def _migrate_version_1_value(entry: Any) -> Any:
    if isinstance(entry, list):
        return [_migrate_version_1_value(item) for item in entry]
    if not isinstance(entry, dict):
        return entry
    if "record" not in entry:
        return {key: _migrate_version_1_value(item) for key, item in entry.items()}
    renamed = _RENAMED_FIELDS.get(entry["record"], {})
    fields = {
        renamed.get(name, name): _migrate_version_1_value(item)
        for name, item in entry["fields"].items()
    }
    # With no module, the class is looked for in all of its package.
    name = _MOVED_CLASSES.get(entry["record"]) or entry["record"].replace(".", ".?:", 1)
    return entry | {"record": name, "fields": fields}
