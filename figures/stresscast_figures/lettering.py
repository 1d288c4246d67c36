"""Text in charts: how wide it is, and how long names are shortened without becoming alike."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby

LABEL_SIZE = 11.5
# The pixels for a model's name where other words or a plot stand beside it.
NAME_ROOM = 138
# Helvetica's widths in ems, to within a tenth or so.
_WIDTHS = {
    character: width
    for width, characters in ((0.26, " .,:;'|!/[]ijlftI"), (0.34, "-()r"), (0.86, "mwMW%@…"))
    for character in characters
}
# Names that begin with the same so many characters are shortened together.
_ALIKE = 8


def text_width(text: str, size: float = LABEL_SIZE) -> float:
    """About how many pixels wide the text is."""
    return size * sum(map(_character_width, text))


def shortened(names: Sequence[str], room: float) -> list[str]:
    """The names within `room` pixels. A long one loses the words that those like it share, and then its middle."""
    distinct = dict.fromkeys(names)
    short = {name: name for name in distinct if text_width(name) <= room}
    taken = set(short)
    for _, group in groupby(sorted(distinct.keys() - taken), lambda name: name[:_ALIKE]):
        alike = list(group)
        for number, (name, text) in enumerate(zip(alike, _without_shared_words(alike, room), strict=True), 1):
            cut = _without_middle(text, room)
            while cut in taken:
                cut, number = _without_middle(f"{text} ({number})", room), number + 1
            taken.add(short.setdefault(name, cut))
    return [short[name] for name in names]


def _character_width(character: str) -> float:
    if unicodedata.east_asian_width(character) in "WF":
        return 1
    return _WIDTHS.get(character, 0.7 if character.isupper() else 0.56)


def _without_shared_words(names: list[str], room: float) -> list[str]:
    """The words that tell the names apart. Where there is room, the first word stays, and then the one before each."""
    split = [re.findall(r"[\W_]*(?:[^\W_]|(?<=\d)\.(?=\d))+|[\W_]+", name) for name in names]
    shared = set(split[0]).intersection(*split[1:]) if names[1:] else set()

    def abridge(words: list[str], first: int, before: int) -> str:
        kept = (
            word if at < first or set(words[at : at + before + 1]) - shared else "…" for at, word in enumerate(words)
        )
        return re.sub(r"…+[-_ ]*", "…", "".join(kept)).removesuffix("…") or words[0]

    tries = [[abridge(words, *stay) for words in split] for stay in ((1, 1), (1, 0), (0, 0))]
    return next((texts for texts in tries if max(map(text_width, texts)) <= room), tries[-1])


def _without_middle(text: str, room: float) -> str:
    cuts = (text[: kept // 2] + "…" + text[kept // 2 - kept :].lstrip("…") for kept in range(min(len(text), 80), 0, -1))
    return text if text_width(text) <= room else next(cut for cut in cuts if text_width(cut) <= room)
