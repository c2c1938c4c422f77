"""A reversible guard for text that a spreadsheet would run as a formula."""

import re

# Text that already looks guarded is guarded again, or reading would take its apostrophe away.
_RISKY = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_PLAIN_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
GUARDED = "'" + _RISKY.pattern


def guard(text: str) -> str:
    return "'" + text if _RISKY.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    return text[1:] if re.match(GUARDED, text) else text
