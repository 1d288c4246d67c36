"""The .tsf files of the Monash archive: a line for each series, with its attributes and then its values."""

import re

import polars as pl

from stresscast_formats.limits import Limits
from stresscast_formats.messages import fault, quoted

_UNITS = {"second": "s", "minute": "m", "hour": "h", "dai": "d", "day": "d", "week": "w", "month": "mo"}
_UNITS |= {"quarter": "q", "year": "y"}


def is_tsf(text: bytes) -> bool:
    """Whether a text starts as a Monash .tsf file does."""
    return re.search(rb"(?m)^@attribute .*\n(?:[@#].*\n|\s*\n)*+(?<=\n)", text[: 1 << 16]) is not None


def tsf_frame(text: bytes, limits: Limits) -> pl.DataFrame:
    """A long table with the columns id and value, and time if the file states a start and a frequency."""
    limits.check_cells(3 * (count := text.count(b",") + text.count(b"\n")))
    limits.reserve(3 * len(text) + 100 * count)
    head, _, body = text.decode().partition("\n@data")
    kinds = re.findall(r"(?m)^@attribute \S+ (\w+)", head)
    cells = pl.Series(
        "cells", [line for line in body.splitlines() if line.strip() and line[0] != "#"], pl.String
    ).str.split(":")
    if cells.is_empty() or (cells.list.len() != len(kinds) + 1).any():
        raise fault(f"each line after '@data' in a .tsf file needs its {len(kinds)} attributes and then its values.")
    frame = pl.DataFrame({"id": cells.list.first(), "value": cells.list.last().str.split(",")}).with_row_index("line")
    if "date" in kinds and (frequency := re.search(r"(?m)^@frequency (\S+)", head)):
        step = re.fullmatch(rf"(\d*)_?({'|'.join(_UNITS)})(?:ly|s)?", frequency[1].replace("half_hourly", "30_minutes"))
        if step is None:
            raise fault(f"the frequency {quoted(frequency[1])} is not one such as 'daily' or '10_minutes'.")
        start = cells.list.get(kinds.index("date")).str.to_datetime("%Y-%m-%d %H-%M-%S")
        offset = (pl.int_range(pl.len()).over("line") * int(step[1] or 1)).cast(pl.String) + _UNITS[step[2]]
        return (
            frame.with_columns(time=start)
            .explode("value")
            .with_columns(pl.col("time").dt.offset_by(offset))
            .drop("line")
        )
    return frame.explode("value").drop("line")
