"""Reads the text of Spark's EXPLAIN, the one form of a plan that a Spark Connect client can have."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from airflow_provider_layout.checks.base import Relation
from airflow_provider_layout.model.table import Column
from airflow_provider_layout.planning.join_plan import JoinPlan

_LINE = re.compile(r"((?:[ :] {2})*[:+]- |)(?:\*\(\d+\) )?(\w+)(.*)")
# What is printed below these runs apart from the join: a runtime filter's query, or the one that filled a cache.
_APART = ("Subquery", "ReusedSubquery", "InMemoryRelation")
_MARK = re.compile(r"layout_side_(\d+)_\d+#")


def key_alias(side: int, position: int) -> str:
    """The name to give a join key, by which its join and its side are found in the plan."""
    return f"layout_side_{side}_{position}"


@dataclass
class _Node:
    name: str
    text: str
    children: list[_Node] = field(default_factory=list)

    def walk(self) -> Iterator[_Node]:
        yield self
        for child in self.children:
            if not child.name.startswith(_APART):
                yield from child.walk()

    @property
    def sides(self) -> set[int]:
        return {int(side) for node in self.walk() for side in _MARK.findall(node.text)}

    @property
    def is_shuffle(self) -> bool:
        # A shuffled self-join has one Exchange, which its other side reuses.
        return self.name == "Exchange" or (self.name == "ReusedExchange" and "BroadcastExchange" not in self.text)


def read_join(explained: str) -> JoinPlan:
    """Which sides are shuffled or broadcast, in the physical plan of a join on keys named by `key_alias`."""
    root = _tree(explained)
    shuffled: set[int] = set()
    broadcast: set[int] = set()

    def visit(node: _Node, sides: set[int]) -> None:
        if node.is_shuffle:
            shuffled.update(sides)
        joins_sides = node.name.endswith("Join") and (_MARK.search(node.text) or all(c.sides for c in node.children))
        for child in node.children:
            if not child.name.startswith(_APART):
                if joins_sides and "BroadcastExchange" in f"{child.name}{child.text}":
                    broadcast.update(child.sides)
                visit(child, child.sides if joins_sides else sides)

    visit(root, root.sides)
    shuffles = sum(node.is_shuffle for node in root.walk())
    return JoinPlan(shuffles, frozenset(shuffled), frozenset(broadcast))


def tables_read(explained: str) -> list[str]:
    """The metastore tables in an extended plan."""
    pattern = r"^[ :+-]*(?:Relation |HiveTableRelation \[)`?spark_catalog`?\.`?(\w+)`?\.`?(\w+)"
    return list(dict.fromkeys(map(".".join, re.findall(pattern, explained, re.MULTILINE))))


def keys_behind(explained: str, count: int, source: Relation) -> tuple[Column, ...] | None:
    """The table's columns that an extended plan passes on, unchanged, as the keys of side 0. None unless all are."""
    behind = [_column_behind(explained, key_alias(0, key), source.name, source.columns) for key in range(count)]
    return tuple(column for column in behind if column) if all(behind) else None


def _column_behind(explained: str, alias: str, table: str, columns: Sequence[Column]) -> Column | None:
    physical = explained.rpartition("== Physical Plan ==")[2]
    scans = "\n".join(re.findall(rf"Scan \w+ spark_catalog\.{re.escape(table)} ?(\[.*)", physical))
    match = re.search(rf"#(\d+L?) AS {alias}#", physical)
    while match:
        for column in columns:
            if re.search(rf"[\[,] ?{re.escape(column.name)}#{match[1]}[\],]", scans, re.IGNORECASE):
                return column
        match = re.search(rf"#(\d+L?) AS [^#]*#{match[1]}[\],]", physical)
    return None


def _tree(explained: str) -> _Node:
    _, heading, physical = explained.partition("== Physical Plan ==\n")
    if not heading:  # EXPLAIN reports a failure to plan as its text. That must not pass for a plan with no shuffle.
        raise ValueError(" ".join(explained.split())[:500])
    path = [(-1, _Node("", ""))]
    for line in physical.splitlines():
        if match := _LINE.fullmatch(line):
            depth, node = len(match[1]), _Node(match[2], match[3])
            if depth == 0 and len(path) > 1:
                continue  # The rest of a literal that holds a line break.
            while path[-1][0] >= depth:
                path.pop()
            path[-1][1].children.append(node)
            path.append((depth, node))
    return path[0][1]
