"""The apostrophe that keeps a spreadsheet from running a cell as a formula, and its removal."""

import re

# A text that already looks guarded gets one more apostrophe, so that removing one always restores it.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def guard(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unguard(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
