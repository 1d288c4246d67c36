"""Thrift's compact protocol, in which Parquet writes its footer and page headers.

No Parquet library shows page headers, and they alone state how much memory decoding will take.
"""

from typing import Any

Struct = dict[int, Any]  # field number -> value

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)


class Reader:
    """Raises IndexError or ValueError at damage, or once it has read `budget` values."""

    def __init__(self, data: bytes, budget: int) -> None:
        self.data = data
        self.budget = budget
        self.position = 0

    def struct_at(self, position: int) -> Struct:
        self.position = position
        return self._struct()

    def _struct(self) -> Struct:
        fields: Struct = {}
        number = 0
        while header := self._byte():
            number = number + (header >> 4) if header >> 4 else self._integer()
            kind = header & 15
            if number in fields:
                raise ValueError("a field is repeated")
            fields[number] = kind == _TRUE if kind in (_TRUE, _FALSE) else self._value(kind)
        return fields

    def _value(self, kind: int) -> Any:
        self.budget -= 1
        if self.budget < 0:
            raise ValueError("too much metadata")
        if kind in (_I16, _I32, _I64):
            return self._integer()
        if kind == _STRUCT:
            return self._struct()
        if kind in (_BINARY, _DOUBLE):
            length = 8 if kind == _DOUBLE else self._varint()
            self.position += length
            return None
        if kind in (_LIST, _SET):
            header = self._byte()
            return [self._value(header & 15) for _ in range(self._varint() if header >> 4 == 15 else header >> 4)]
        if kind in (_TRUE, _FALSE, _BYTE):
            return self._byte()
        raise ValueError(f"unknown type {kind}")

    def _integer(self) -> int:
        zigzag = self._varint()
        return (zigzag >> 1) ^ -(zigzag & 1)

    def _varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self._byte()
            value |= (byte & 127) << shift
            if byte < 128:
                return value
        raise ValueError("an integer is too long")

    def _byte(self) -> int:
        self.position += 1
        return self.data[self.position - 1]
