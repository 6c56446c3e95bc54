"""Chooses each column's type and reading once all its values have been seen, or says why it cannot."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pyarrow as pa

from tidemill.connectors.reading import types
from tidemill.connectors.reading.cells import Rule
from tidemill.connectors.reading.findings import Finding, Seen
from tidemill.core.errors import TidemillError, suggest
from tidemill.spec.reading import ColumnRule

MEANINGS = {
    ".": "a decimal point",
    ",": "a decimal comma",
    "dmy": "the day first",
    "mdy": "the month first",
    "ymd": "the year first",
}
# Text made of digits. Postcodes stay text when a later file happens to have none with a leading zero.
CODES = "codes"
# A number or date in digits such as full-width or Arabic ones.
OTHER_DIGITS = re.compile(r"(?=.*(?![0-9])\d)[\d\W]+")


class Choice(NamedTuple):
    type: pa.DataType
    way: str | None = None


@dataclass
class Chooser:
    log: Callable[[str], None]
    warn: Callable[[str], None]
    rules: Mapping[str, ColumnRule]
    decimal: str | None = None
    dates: str | None = None
    nulls: tuple[str, ...] | None = None
    # A workbook's number cells are written out with a point, so one in doubt is a decimal point.
    workbook: bool = False
    # The rows join those of earlier syncs, so a column that was text stays text.
    adding: bool = False
    # By column, as earlier syncs left them. `choose` brings them up to date.
    kept_types: dict[str, str] = field(default_factory=dict)
    kept_ways: dict[str, str] = field(default_factory=dict)

    def rule(self, name: str) -> Rule:
        own = self.rules.get(name) or ColumnRule()
        family = types.declared(own.type)[0] if own.type else None
        return Rule(family, own.decimal or self.decimal, own.dates or self.dates, self.nulls)

    def choose(self, findings: Mapping[str, Finding]) -> dict[str, Choice]:
        for name in self.rules:
            if findings and name not in findings:
                self.warn(f"'types' names the column '{name}', which is not there. {suggest(name, findings)}")
        choices = {name: self._choice(name, findings) for name in findings}
        for name, choice in choices.items():
            finding = findings[name]
            if choice.way and (finding.doubt or len(finding.ways) == 1):
                self.kept_ways[name] = choice.way
            if choice.type != pa.null() and not pa.types.is_nested(choice.type):
                is_code = choice.type == types.TEXT and finding.family == "number" and name not in self.rules
                self.kept_types[name] = CODES if is_code else str(choice.type)
        return choices

    def guess(self, findings: Mapping[str, Finding]) -> dict[str, Choice] | None:
        """What `choose` would say if these were all the values. Nothing is reported or kept."""
        kept = dict(self.kept_types), dict(self.kept_ways)
        quiet = replace(self, log=lambda _: None, warn=lambda _: None, kept_types=kept[0], kept_ways=kept[1])
        try:
            return quiet.choose(findings)
        except TidemillError:
            return None

    def _choice(self, name: str, findings: Mapping[str, Finding]) -> Choice:
        finding, before = findings[name], self.kept_types.get(name, "")
        if (own := self.rules.get(name)) and own.type:
            return self._declared(name, own.type, findings)
        if finding.odd and not (before == "string" and self.adding):
            self.warn(
                f"The column '{name}' is loaded as text, because '{finding.odd[:80]}' does not fit with its other "
                f"values. Correct the value, list it under 'nulls', or set types: {{{name}: text}}."
            )
        if not before and any(Seen.MONEY in fit.seen for fit in finding.ways.values()):
            self.warn(
                f"The column '{name}' is loaded as text, because it has currency signs. "
                f"To drop them, set types: {{{name}: number}}."
            )
        if not before and not finding.odd and OTHER_DIGITS.fullmatch((finding.example or "")[:80]):
            self.warn(
                f"The column '{name}' is loaded as text, because '{finding.example}' has other digits than 0 to 9. "
                f"Retype them, or set types: {{{name}: text}}."
            )
        if finding.family == "empty":
            return Choice(types.TEXT if finding.example is not None and before in ("", "string", CODES) else pa.null())
        stays_text = before == CODES or (before == "string" and self.adding)
        if stays_text or types.infer(finding) == types.TEXT:
            return Choice(types.TEXT)
        if finding.children:
            return Choice(types.staying_text(types.infer(finding), name, self.kept_types, self.adding))
        way = self._way(name, findings)
        return Choice(types.infer(finding, way, before), way)

    def _declared(self, name: str, written: str, findings: Mapping[str, Finding]) -> Choice:
        finding = findings[name]
        family, target = types.declared(written)
        if finding.family == "empty" or family == "text":
            return Choice(target or pa.null())
        if finding.family != family:
            raise misfit(name, written, f"it holds '{(finding.odd or finding.example or '')[:80]}'")
        way = self._way(name, findings)
        fit = finding.ways[way or ""]
        if family == "date" and (Seen.ZONELESS if written == "timestamptz" else Seen.ZONED) in fit.seen:
            raise misfit(name, written, f"it has times with{'out' if written == 'timestamptz' else ''} a zone")
        return Choice(target or types.number_type(fit), way)

    def _way(self, name: str, findings: Mapping[str, Finding]) -> str | None:
        finding = findings[name]
        ways = list(finding.ways)
        if len(ways) > 1 and finding.doubt:
            way, reason = self._settle(name, findings)
            self.log(f"Reading '{name}' ({finding.doubt}) with {MEANINGS[way]}, {reason}.")
        elif ways:
            way = ways[0]
            if len(ways) == 1 and way in MEANINGS and way != ".":
                self.log(f"Reading '{name}' ({finding.example}) with {MEANINGS[way]}.")
        else:
            return None
        if Seen.SHORT_YEAR in finding.ways[way].seen and name not in self.kept_types:
            self.warn(f"The column '{name}' has years of two digits. They are read as 1969 to 2068.")
        return way

    def _settle(self, name: str, findings: Mapping[str, Finding]) -> tuple[str, str]:
        finding = findings[name]
        if self.workbook and finding.family == "number" and "." in (finding.doubt or ""):
            return ".", "as workbooks store numbers"
        alike = [
            other.ways
            for key, other in findings.items()
            if other.family == finding.family and key not in self.rules and types.infer(other) != types.TEXT
        ]
        clues = {
            "as in the other columns": set(finding.ways).intersection(*alike),
            "as in earlier files": {self.kept_ways.get(name, "")} & finding.ways.keys(),
            "as in the other columns of earlier files": set(self.kept_ways.values()) & finding.ways.keys(),
        }
        for reason, ways in clues.items():
            if len(ways) == 1:
                return ways.pop(), reason
        option = "decimal" if finding.family == "number" else "dates"
        fixes = " or ".join(f'{option}: "{way}" for {MEANINGS[way]}' for way in finding.ways)
        raise TidemillError(
            f"The column '{name}' holds '{finding.doubt}', which can be read in more than one way, and nothing else "
            f"in the data settles it. Set {fixes}, on the table or under 'types' for this column."
        )


def misfit(name: str, written: object, cause: str) -> TidemillError:
    return TidemillError(
        f"The column '{name}' cannot be read as {written}: {cause}. Correct the data, or change it under 'types'."
    )
