"""What a section found, as Markdown, and its place in a document."""

import re
from dataclasses import dataclass, field

Bars = dict[str, dict[str, float]]  # by network, then by runtime

ENGINE_PRECISION_NOTE = "Our engine uses its default precision, `fast`."


@dataclass(frozen=True)
class Report:
    table: str  # empty if the section was skipped
    notes: list[str] = field(default_factory=list)
    chart: dict[str, Bars] = field(default_factory=dict)  # by panel


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def table(columns: list[str], rows: list[list[str]]) -> str:
    rule = ["---", *["---:"] * (len(columns) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [columns, rule, *rows])


def replace_section(document: str, name: str, text: str) -> str:
    start, end = f"<!-- bench/run: {name} -->", "<!-- end -->"
    # It stops at any marker, so that a lost end cannot take the prose up to the next section with it.
    section = re.search(f"{re.escape(start)}((?!<!--).)*{end}", document, re.DOTALL)
    if not section:
        raise RuntimeError(f"the document has no place for {name}; add the lines {start} and {end}")
    return f"{document[: section.start()]}{start}\n\n{text}\n\n{end}{document[section.end() :]}"
