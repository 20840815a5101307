"""Names the usual slips in hand-written JSON, where the parser gives only a position."""

import json
import re

# What stands at the place where the text stopped making sense.
_SLIPS = {
    r"//|/\*|#": "JSON has no comments. Remove this one",
    r",\s*[\]}]": "Remove the trailing comma, which JSON does not allow",
    "['\u2018\u2019\u201c\u201d]": 'JSON needs straight double quotes (")',
    r"(True|False|None)\b": "JSON spells these true, false and null",
    "```": "Remove the Markdown fence",
}


def cause(error: json.JSONDecodeError) -> str:
    text, place = error.doc, error.pos
    if not text.strip():
        return "The file is empty"
    before = text[:place].rstrip()
    if before.endswith(",") and text.startswith(("]", "}"), place):
        place = len(before) - 1
    for sign, advice in _SLIPS.items():
        if re.compile(sign).match(text, place):
            slip = json.JSONDecodeError("", text, place)
            return f"line {slip.lineno} column {slip.colno}: {advice}"
    return str(error)
