"""Match the names of samples in a data file to those in a sample sheet."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

#: Names with more parts than this are not searched for a key.
MOST_PARTS = 24

_parts = re.compile(r"[^\W_]+").findall


def match_names(names: Sequence[str], keys: Iterable[str]) -> dict[str, str]:
    """The key of each name that has one.

    A name is its key, or else the one key that it could have become on the way: `X1.A` is R's `1-A`, 7 is a
    spreadsheet's 007, and `bam/S01.sorted.bam` is an aligner's `S01`.
    """
    known = set(keys) - {""}
    found = {name: name for name in names if name in known}
    rest = [name for name in dict.fromkeys(names) if name not in found]
    free = known - found.keys()
    if not rest or not free:
        return found
    key_of = _by_plain_form(free)
    found |= {name: key_of[form] for form, name in _by_plain_form(rest).items() if form in key_of}
    return found or _by_containing(rest, key_of)


def _plain_form(name: str) -> str:
    """Without what R, spreadsheets and typists change. A sign is kept, as CD4+ is not CD4-."""
    name = re.sub(r"^X(?=[\d._])", "", name)
    if whole := re.fullmatch(r"0*(\d+)(\.0)?", name):
        return whole[1]
    return " ".join(_parts(name.casefold())) + (name[-1] if name.endswith(("+", "-")) else "")


def _by_plain_form(names: Iterable[str]) -> dict[str, str]:
    """A form that two names share tells nothing."""
    forms = {name: _plain_form(name) for name in names}
    counts = Counter(forms.values())
    return {form: name for name, form in forms.items() if form and counts[form] == 1}


def _by_containing(names: Sequence[str], key_of: dict[str, str]) -> dict[str, str]:
    """Each name that holds a key, if most do and no two hold the same. A bare number turns up too easily."""
    key_of = {form: key for form, key in key_of.items() if not form.isdecimal()}
    found: dict[str, str] = {}
    for count, name in enumerate(names):
        if count == 1000 and not found:
            break
        parts = _parts(name.casefold())[-MOST_PARTS:]
        for length in range(len(parts) - 1, 0, -1):
            held = {" ".join(parts[start : start + length]) for start in range(len(parts) - length + 1)} & key_of.keys()
            if len(held) == 1:
                found[name] = key_of[held.pop()]
                break
            if held:
                break
    is_one_to_one = len(set(found.values())) == len(found)
    return found if is_one_to_one and 2 * len(found) > min(len(names), len(key_of)) else {}
