"""Makes text that differs only in accents or letter case compare as equal, for searches."""

import re
import unicodedata

_ACCENTS = re.compile("[\u0300-\u036f]")
# Unicode gives these letters no plain form.
_PLAIN = {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe", "þ": "th"}
_NOT_PLAIN = re.compile(f"[{''.join(_PLAIN)}]")


def without_accents(text: str) -> str:
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))


def fold(text: str) -> str:
    if text.isascii():
        return text.lower()
    return _NOT_PLAIN.sub(lambda letter: _PLAIN[letter[0]], without_accents(text).casefold())
