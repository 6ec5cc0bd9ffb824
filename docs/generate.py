"""Write the pages and pictures that come from the code. With --check, only compare the pages."""

import json
import re
import sys
import tempfile
import textwrap
from dataclasses import replace
from pathlib import Path

from api_reference import build_provisional_page, build_stable_page

import matai
from matai.experiment.json_schema import build_experiment_schema
from matai.registry import get_default_registry
from matai.registry.reference import build_parameter_rows

DOCS = Path(__file__).parent
EXPERIMENTS = DOCS.parent / "experiments"
NOTE = "<!-- Written by `make docs` from the components' declarations. -->"


def format_section(cls: type, level: str) -> str:
    paragraphs = (
        textwrap.fill(paragraph, 100) for paragraph in cls.get_documentation().split("\n\n")
    )
    rows = [
        f"| `{name}` | `{default}` | {kind} | {text} |"
        for name, default, kind, text in build_parameter_rows(cls)
    ]
    table = ["| Parameter | Default | Type | Meaning |", "|---|---|---|---|", *rows]
    parts = [f"{level} `{cls.name}`", *paragraphs]
    if rows:
        parts.append("\n".join(table))
    return "\n\n".join(parts)


def list_bundled(kind: str) -> list[type]:
    entries = sorted(get_default_registry().entries[kind].items())
    return [entry.cls for _, entry in entries if entry.source.startswith("matai:")]


def build_learners_page() -> str:
    capabilities = {f"`{item.name}`": item.capabilities for item in list_bundled("learner")}
    regressors = [name for name, item in capabilities.items() if not item.classification]
    general = [
        name for name, item in capabilities.items() if item.regression and item.classification
    ]
    opening = textwrap.fill(
        "Every learner takes numeric and nominal features, missing values and row weights. "
        "Weights are scaled to a mean of 1, so `min_leaf` counts average rows. "
        f"{' and '.join(regressors)} predict numbers, and the rest classify. "
        f"{', '.join(general)} do both, "
        "as do `bagging`, `voting`, `stacking`, `tune` and `sklearn` if what is in them does.",
        100,
    )
    return "\n\n".join(
        [
            "# Learners",
            NOTE,
            opening,
            *(format_section(item, "##") for item in list_bundled("learner")),
        ]
    )


def build_components_page() -> str:
    evaluators = ["| Name | Task | Better | Meaning |", "|---|---|---|---|"] + [
        f"| `{cls.name}` | {cls.task} | {'higher' if cls.higher_is_better else 'lower'} | "
        f"{' '.join(cls.get_documentation().split())} |"
        for cls in list_bundled("evaluator")
    ]
    averaged = [cls for cls in list_bundled("evaluator") if cls.uses_positive_class]
    name, _, allowed, meaning = build_parameter_rows(averaged[0])[0]
    average = (
        f"{', '.join(f'`{cls.name}`' for cls in averaged)} take `{name}`: {allowed}. {meaning}"
    )
    return "\n\n".join(
        [
            "# Filters, splitters, evaluators and criteria",
            NOTE,
            "## Filters",
            *(format_section(cls, "###") for cls in list_bundled("filter")),
            "## Splitters",
            *(format_section(cls, "###") for cls in list_bundled("splitter")),
            "## Evaluators",
            "\n".join(evaluators),
            textwrap.fill(average, 100),
            "## Criteria",
            "\n".join(f"- `{cls.name}`: {cls.get_summary()}" for cls in list_bundled("criterion")),
        ]
    )


def update_readme() -> None:
    results = matai.run(EXPERIMENTS / "uci.yaml")
    with tempfile.TemporaryDirectory() as directory:
        diagram = results.write_figures(directory, "svg")[0]
        (DOCS / "images" / "ranks.svg").write_bytes(diagram.read_bytes())
    model = matai.learner("adtree", iterations=6).fit(
        matai.load(EXPERIMENTS / "data" / "credit-g.arff")
    )
    additive = matai.learner("additive").fit(matai.load(EXPERIMENTS / "data" / "credit-g.arff"))
    strongest = replace(
        additive,
        terms=tuple(sorted(additive.terms, key=lambda term: -term.compute_importance())[:3]),
    )
    picture = strongest.bind(additive.schema, additive.spec).draw("svg")
    (DOCS / "images" / "additive.svg").write_text(picture, "utf-8")
    (DOCS / "images" / "adtree.svg").write_text(model.draw("svg"), "utf-8")
    readme = DOCS.parent / "README.md"
    table = f"```text\n{results.table()}\n```"
    readme.write_text(
        re.sub(r"(?s)```text\n.*?```", lambda _: table, readme.read_text("utf-8"), count=1), "utf-8"
    )


def main() -> None:
    pages = {
        DOCS / "learners.md": build_learners_page(),
        DOCS / "components.md": build_components_page(),
        DOCS / "reference.md": build_stable_page(NOTE),
        DOCS / "helpers.md": build_provisional_page(NOTE),
    }
    if "--check" in sys.argv:
        stale = [
            path.name for path, text in pages.items() if path.read_text("utf-8") != text + "\n"
        ]
        sys.exit(f"Run `make docs` to update {', '.join(stale)}." if stale else 0)
    pages[DOCS / "experiment.schema.json"] = json.dumps(
        build_experiment_schema(get_default_registry())
    )
    for path, text in pages.items():
        path.write_text(text + "\n", "utf-8")
    update_readme()


if __name__ == "__main__":
    main()
