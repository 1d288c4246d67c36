"""Tables for papers. They need only `booktabs`, fit the page of an `article`, and print users' text as it stands."""

import math
import numbers
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from textwrap import wrap


@dataclass(frozen=True)
class Bracket:
    """An interval, with a star if a note qualifies it."""

    low: float
    high: float
    starred: bool = False


LatexCell = str | int | float | Bracket | None
Table = tuple[Sequence[str], Sequence[Sequence[LatexCell]]]

# In points, for \footnotesize in an article of 10 points. A character's width is that of a digit or of most letters.
_PAGE_WIDTH, _CHARACTER, _GAP = 345, 4.4, 8
_PAGE_LINES = 44
# Header words are stacked above figures, and a column of text keeps room for so many characters.
_HEADER_WIDTH, _NARROWEST = 12, 10
_FIGURES_AS_TEXT = re.compile(r"(?:[-+0-9.,%\[\]()* –]|(?<=[0-9])e[-+]| to )*|holds|unclear|never|fail(?:s|ed)")
_SYMBOLS = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    # At the start of a row, these would be taken for arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "–": "--",
    "—": "---",
    "…": r"\dots{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "√": r"$\surd$",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "Ø": r"\O{}",
    "æ": r"\ae{}",
    "ł": r"\l{}",
    "Ł": r"\L{}",
    **{
        letter: rf"$\{name}$"
        for letter, name in zip("ΔΘΛΣΦΩ", ("Delta", "Theta", "Lambda", "Sigma", "Phi", "Omega"), strict=True)
    },
    **{letter: rf"$\{unicodedata.name(letter).split()[-1].lower()}$" for letter in "αβγδεζηθκμνξπρστφχψω"},
    "λ": r"$\lambda$",  # which Unicode spells otherwise
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def escape_latex(text: str) -> str:
    """ASCII that LaTeX prints as the text. A character that its default fonts lack is spelt, as in [U+4E2D]."""
    return "".join(map(_escape_character, unicodedata.normalize("NFC", text).replace("--", "-\0-")))


def write_latex(tables: Iterable[Table], notes: Sequence[str] = (), *, digits: int = 4) -> str:
    """The tables, each as a header and rows, above one paragraph of notes. Figures keep `digits` significant digits.

    Columns of text wrap where a table would be wider than the page, and a table that would be longer is split.
    """
    blocks = [block for header, rows in tables for block in _tabulars(header, rows, digits)]
    if notes:
        text = _breakable(" ".join(notes), _PAGE_WIDTH / 2).replace("{*} ", "{*}~")
        blocks.append(rf"\parbox{{\linewidth}}{{\raggedright {text}}}")
    start = "% Needs \\usepackage{booktabs}.\n{\\par\\smallskip\\centering\\footnotesize\\setlength{\\tabcolsep}{4pt}\n"
    return start + "\n\\par\\medskip\n".join(blocks) + "\n\\par}\n"


def _tabulars(header: Sequence[str], rows: Sequence[Sequence[LatexCell]], digits: int) -> list[str]:
    columns = [[row[at] for row in rows] for at in range(len(header))]
    is_text = [
        any(isinstance(cell, str) and not _FIGURES_AS_TEXT.fullmatch(cell) for cell in cells) for cells in columns
    ]
    titles = [[title] if text else wrap(title, _HEADER_WIDTH) for title, text in zip(header, is_text, strict=True)]
    natural = [
        max([1.0, *(_width(cell, digits) for cell in (*title, *cells))])
        for title, cells in zip(titles, columns, strict=True)
    ]
    widths = _fitted(natural, is_text)
    wraps = [width < whole for width, whole in zip(widths, natural, strict=True)]
    alignment = "".join(
        f"p{{{width:.0f}pt}}" if wrapped else "l" if text else "r"
        for width, wrapped, text in zip(widths, wraps, is_text, strict=True)
    )

    def line(cells: Iterable[str]) -> str:
        ragged = (rf"\raggedright {cell}" if wrapped else cell for cell, wrapped in zip(cells, wraps, strict=True))
        # \raggedright takes over \\ in a last column.
        return " & ".join(ragged) + (r" \tabularnewline" if wraps[-1] else r" \\")

    def text_of(cell: LatexCell, at: int) -> str:
        if isinstance(cell, str) and is_text[at]:
            return _breakable(cell, widths[at]) if wraps[at] else escape_latex(cell)
        return _figure(cell, digits)

    head = line(text_of(header[at], at) if is_text[at] else _stacked(title) for at, title in enumerate(titles))
    pages: list[list[str]] = [[]]
    height = 0
    for row in rows:
        lines = max(
            math.ceil(1.2 * _width(cell, digits) / width) if wrapped else 1
            for cell, width, wrapped in zip(row, widths, wraps, strict=True)
        )
        if pages[-1] and height + lines > _PAGE_LINES:
            pages.append([])
            height = 0
        pages[-1].append(line(text_of(cell, at) for at, cell in enumerate(row)))
        height += max(lines, 1)
    start = rf"\begin{{tabular}}{{@{{}}{alignment}@{{}}}}"
    return [
        "\n".join([start, r"\toprule", head, r"\midrule", *page, r"\bottomrule", r"\end{tabular}"]) for page in pages
    ]


def _fitted(natural: Sequence[float], is_text: Sequence[bool]) -> list[float]:
    """The columns' widths. Those of text share what the figures leave, and a short one keeps its own."""
    widths = list(natural)
    texts = sorted((at for at, text in enumerate(is_text) if text), key=natural.__getitem__)
    room = _PAGE_WIDTH - _GAP * (len(natural) - 1) - sum(natural) + sum(natural[at] for at in texts)
    for done, at in enumerate(texts):
        widths[at] = min(natural[at], max(math.floor(room / (len(texts) - done)), _NARROWEST * _CHARACTER))
        room -= widths[at]
    return widths


def _width(cell: LatexCell, digits: int) -> float:
    """A little more than a cell's printed width."""
    if isinstance(cell, Bracket):
        return _width(cell.low, digits) + _width(cell.high, digits) + (2 + cell.starred) * _CHARACTER
    if isinstance(cell, str):
        cell = re.sub(r"(?<=[0-9])e(?=[-+][0-9])", "+1", cell)  # as wide as the power of ten that it becomes
    else:
        cell = re.sub(r"[${}^]", "", _figure(cell, digits).replace(r"\times", "+")).replace("-", "+")
    return _CHARACTER * sum(map(_relative_width, cell))


def _relative_width(character: str) -> float:
    if "U+" in _escape_character(character):
        return 9.5
    if character in "MWmw@%":
        return 1.9
    if character.isupper() or character in "+&#<>" or not character.isascii():
        return 1.55
    return 0.65 if character in " .,:;()[]ilfjt" else 1.05 if character.isalpha() else 1


def _figure(cell: LatexCell, digits: int) -> str:
    if isinstance(cell, str):
        text = re.sub(r"(?<![-e])-(?=[0-9])", "$-$", escape_latex(cell))
        return re.sub(r"(?<=[0-9])e(?:\+|(-))0*([0-9]+)", r"${\\times}10^{\1\2}$", text)
    if isinstance(cell, Bracket):
        return f"$[{_number(cell.low, digits)}, {_number(cell.high, digits)}]{'^{*}' * cell.starred}$"
    return "--" if cell is None or not math.isfinite(cell) else f"${_number(cell, digits)}$"


def _number(value: float, digits: int) -> str:
    if isinstance(value, numbers.Integral) or value == 0:
        return str(int(value))
    mantissa, power = f"{value:.{digits - 1}e}".split("e")
    if -4 < int(power) < 5:
        return f"{value:.{max(digits - 1 - int(power), 0)}f}"
    return rf"{mantissa}{{\times}}10^{{{int(power)}}}"


def _stacked(lines: Sequence[str]) -> str:
    text = r"\\".join(map(escape_latex, lines))
    return rf"\begin{{tabular}}[b]{{@{{}}r@{{}}}}{text}\end{{tabular}}" if lines[1:] else text


def _breakable(text: str, width: float) -> str:
    """Escaped text in which a line may end after a name's punctuation, and anywhere in a word wider than `width`."""

    def word(found: str) -> str:
        parts = re.findall(r"[^-_/:@=,]*[-_/:@=,]?", found)
        pieces = (piece for part in parts for piece in (part if _width(part, 0) > width else [part]) if piece)
        return r"\allowbreak{}".join(map(escape_latex, pieces))

    return " ".join(map(word, unicodedata.normalize("NFC", text).split(" ")))


def _escape_character(character: str) -> str:
    if character == "\0":  # which parts two hyphens that would join into a dash
        return "{}"
    if character in _SYMBOLS:
        return _SYMBOLS[character]
    if not character.isprintable():
        return " "
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if not letter.isascii() or len(marks) > 1 or any(mark not in _ACCENTS for mark in marks):
        return f"{{[}}U+{ord(character):04X}]"
    return rf"\{_ACCENTS[marks[0]]}{{{letter}}}" if marks else letter
