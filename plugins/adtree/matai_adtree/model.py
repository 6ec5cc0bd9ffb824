"""A fitted alternating tree."""

import matai
from matai import Explanation
from matai.helpers.linear import apply_sql_link
from matai.helpers.trees import TreeDiagram
from matai_adtree import formatting
from matai_adtree.nodes import AlternatingNodes


class AlternatingTree(AlternatingNodes):
    stored_name = "AlternatingTree"

    def to_diagram(self) -> TreeDiagram:
        return formatting.build_diagram(self)

    def build_explanations(self, data: matai.Dataset) -> list[Explanation]:
        return formatting.build_explanations(self, data)

    def sql_scores(self, query: matai.Query, cells: list[str]) -> list[str]:
        # The condition under which a row reaches each prediction node.
        conditions = [""]
        for parent, feature, operand in zip(self.parent, self.feature, self.operand, strict=True):
            operator = "=" if self.schema.nominal_mask[feature] else "<"
            test = f"{cells[feature]} {operator} {query.format_number(operand)}"
            prefix = f"{conditions[parent]} AND " if parent else ""
            conditions += [prefix + test, f"{prefix}NOT {test}"]
        raw_scores = []
        for node_scores in self.node_scores.T:
            terms = [query.format_number(node_scores[0])]
            for condition, score in zip(conditions[1:], node_scores[1:], strict=True):
                terms.append(f"CASE WHEN {condition} THEN {query.format_number(score)} ELSE 0 END")
            raw_scores.append(query.build_sum(terms))
        return apply_sql_link(query, raw_scores, self.schema)
