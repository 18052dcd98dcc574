"""The library's operator table."""

import difflib
import enum
import functools
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

from . import _native
from ._errors import NotFoundError


class FieldKind(enum.IntEnum):
    """As pml_field_kind."""

    INPUT = 1
    OUTPUT = 2
    INPUT_ARRAY = 3
    OUTPUT_ARRAY = 4
    ACTIVATION = 5
    ACTIVATION_ARRAY = 6
    UINT = 7
    INT = 8
    FLOAT = 9
    BOOL = 10
    ENUM = 11
    DATA_TYPE = 12
    SCALAR = 13
    COUNT = 14
    UINT_ARRAY = 15
    INT_ARRAY = 16
    FLOAT_ARRAY = 17
    SCALE_BIAS = 18
    SIZE_2D = 19


@dataclass(frozen=True)
class Field:
    name: str
    kind: FieldKind
    optional: bool
    offset: int
    related_offset: int  # of an array's count, or of a scalar's data type
    enumerators: list[str]


@dataclass(frozen=True)
class Operator:
    name: str
    summary: str
    type: int
    desc_size: int
    fields: list[Field]

    def fields_of(self, *kinds: FieldKind) -> list[Field]:
        return [field for field in self.fields if field.kind in kinds]


@functools.cache
def operators() -> Mapping[str, Operator]:
    """Every operator that Builder.node takes, by name."""
    table = {}
    for name, summary, value, size, rows in _native.list_operators():
        fields = [Field(row[0], FieldKind(row[1]), *row[2:]) for row in rows]
        table[name] = Operator(name, summary, value, size, fields)
    return MappingProxyType(table)


def operator_named(name: str) -> Operator:
    if name in operators():
        return operators()[name]
    similar = [other for other in operators() if name.lower() in other.lower()]
    similar = sorted(similar, key=len)[:3] or difflib.get_close_matches(name, operators())
    hint = f"; did you mean {' or '.join(similar)}?" if similar else ""
    raise NotFoundError(f"there is no operator {name!r}{hint}")
