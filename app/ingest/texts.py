"""A column of a CSV, whose numbers may be written in any of the ways that people write them."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from app.index.arrays import Array
from app.ingest.cells import SAMPLED, Cells, Kind, Place, commonest, kind_of_text
from app.ingest.layout import category_key
from app.rows import objects
from app.sparse import Matrix

Decimal: TypeAlias = Literal[".", ","]

NO_NUMBER = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N", "-", "–", "—", "?"]
_NO_LABEL = ["NA", "#N/A", "NaN", "nan", "NULL", "\\N"]
_GAPS = r"\s\x{a0}\x{202f}\x{2009}'’"


def _number(decimal: Decimal) -> str:
    point, group = (r"\.", ",") if decimal == "." else (",", ".")
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}([{group}{_GAPS}][0-9]{{2,3}})*[{group}{_GAPS}][0-9]{{3}}"
    return rf"[+\-−]?(({whole})({point}[0-9]*)?|{point}[0-9]+)([eE][+-]?[0-9]+)?"


_NUMBERS: dict[Decimal, str] = {".": _number("."), ",": _number(",")}
_UNIT = r"([\s\x{a0}\x{202f}]*([\p{Sc}%‰()]|[A-Z]{3})[\s\x{a0}\x{202f}]*)"
_NUMBER_LIKE = rf"(?i:[+-]?inf(inity)?)|[+\-−]?{_UNIT}{{0,2}}({_NUMBERS['.']}|{_NUMBERS[',']}){_UNIT}{{0,2}}-?"
_NEEDS_GUARD = (
    rf"'*([=+\-@\s＝＋－＠]|([0-9]+|{_NUMBER_LIKE}|(?i:true|false)|{'|'.join(map(re.escape, NO_NUMBER[1:]))})$)"
)
"""Text that a spreadsheet would run as a formula, or take for something else, unless an apostrophe comes first."""
_LIST = r"[\[{(][\s,;0-9eE.+-]*[0-9][\s,;0-9eE.+-]*[\]})]"


def matches(texts: Any, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(texts, f"^(?:{pattern})$").to_numpy(zero_copy_only=False))


def guarded(texts: Any) -> Any:
    return pc.replace_substring_regex(texts, f"^({_NEEDS_GUARD})", r"'\1")


def unguarded(texts: Any) -> list[str]:
    some = pc.any(pc.starts_with(texts, "'")).as_py()
    return list((pc.replace_substring_regex(texts, f"^'({_NEEDS_GUARD})", r"\1") if some else texts).to_pylist())


def is_number_like(texts: Any) -> Array:
    return matches(texts, _NUMBER_LIKE)


def decimal_shown(texts: Any) -> Decimal | None:
    """The mark that more of these numbers can only be read with."""
    point, comma = (matches(texts, pattern) for pattern in _NUMBERS.values())
    lead = int(point.sum()) - int(comma.sum())
    return "." if lead > 0 else "," if lead else None


class Texts(Cells):
    def __init__(self, name: str, place: Place, texts: Any, decimal: Callable[[], Decimal | None]) -> None:
        super().__init__(name, place)
        self.texts, self._decimal = pc.utf8_trim_whitespace(texts), decimal
        self._values: dict[bool, Sequence[Any]] = {}

    @cached_property
    def _present(self) -> Any:
        """Without the words that stand for no number."""
        return pc.if_else(pc.is_in(self.texts, pa.array(NO_NUMBER)), None, self.texts)

    @cached_property
    def _kind(self) -> Kind:
        some = self._present.drop_null()
        some = some.take(np.arange(0, len(some), 1 + len(some) // SAMPLED)) if len(some) else pa.array([], pa.string())
        # A leading zero marks a code, such as a postcode.
        numbers = is_number_like(some) & ~matches(some, "[A-Z]{3}[0-9]+") & ~matches(some, "0[0-9]+").any()
        kinds = np.where(numbers, "number", np.where(matches(some, _LIST), "vector", "")).tolist()
        return commonest([kind or kind_of_text(text) for kind, text in zip(kinds, some.to_pylist(), strict=True)])

    def kind(self) -> Kind:
        return self._kind

    @cached_property
    def _numbers(self) -> tuple[Array, Array]:
        """The values, and which cells are neither numbers nor empty."""
        texts, decimal = self._present.fill_null("0"), self._decimal()
        sound = matches(texts, _NUMBERS[decimal or "."])
        if decimal is None:
            sound = sound & ~matches(texts, ".*[.,].*")
        plain = pc.replace_substring_regex(texts, f"[{',' if decimal != ',' else '.'}{_GAPS}]", "")
        plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-")
        values = pc.if_else(pc.and_(sound, self._present.is_valid()), plain, None).cast(pa.float64())
        return values.to_numpy(), ~sound

    def numbers(self) -> Array:
        values, faulty = self._numbers
        if faulty.any():
            text = self.texts[row := int(faulty.argmax())].as_py()
            if any(matches(pa.array([text]), pattern)[0] for pattern in _NUMBERS.values()):
                rule = f"but the file's decimal mark is {repr(mark) if (mark := self._decimal()) else 'unclear'}"
                self.refuse(row, text, rule, 'set `decimal` to "." or ",", and write every number that way')
            self.refuse(row, text, "which is not a plain number")
        return values

    def values(self, as_text: bool = False) -> Sequence[Any]:
        if as_text not in self._values:
            self._values[as_text] = (None if as_text else self._typed()) or self._strings()
        return self._values[as_text]

    def _typed(self) -> list[Any] | None:
        """Integers, numbers or booleans, if every cell is one and nothing is lost by it."""
        if self._kind == "number":
            texts = self._present.fill_null("0")
            if matches(texts, "0|-?[1-9][0-9]{0,18}").all():
                try:
                    whole = self._present.cast(pa.int64())
                except pa.ArrowInvalid:
                    return None
                return list(whole.to_pylist() if whole.null_count else whole.to_numpy().tolist())
            if self._numbers[1].any() or matches(texts, r"\+.*|0[0-9].*|-?[0-9]{16,}").any():
                return None
            numbers = np.where(np.isnan(self._numbers[0]), None, self._numbers[0]).tolist()  # type: ignore[call-overload]
            return [int(each) if each and each.is_integer() and abs(each) < 2**53 else each for each in numbers]
        flags = self._present.fill_null("true")
        if self._kind == "text" and all(matches(some, "(?i:true|false)").all() for some in (flags[:9], flags)):
            return list(pc.equal(pc.utf8_lower(self._present), "true").to_pylist())
        return None

    def labels(self, known: Sequence[Any]) -> Sequence[Any]:
        """A cell that spells a known label is that label. NA is none, unless the others are codes of its sort."""
        values = self.values(as_text=set(map(type, known)) == {str})
        gaps = np.asarray(pc.is_in(self.texts, pa.array(_NO_LABEL)))
        if gaps.any() and not matches(self.texts, "[A-Z]{0,4}").all():
            values = [None if gap else value for gap, value in zip(gaps.tolist(), values, strict=True)]
        spelt = {category_key(label): label for label in known if not isinstance(label, str)}
        same = {text: spelt.get(text.lower(), text) for text in set(values) - set(known) if isinstance(text, str)}
        return list(map(same.get, values, values)) if spelt and same else values

    def _strings(self) -> list[Any]:
        coded = self.texts.dictionary_encode().combine_chunks()
        distinct = objects(unguarded(coded.dictionary))
        distinct[distinct == ""] = None
        return list(distinct[coded.indices.to_numpy()].tolist())

    def vectors(self) -> Matrix:
        if not (sound := matches(self.texts, _LIST)).all():
            self.refuse(int(sound.argmin()), self.texts[int(sound.argmin())].as_py() or None, "but a vector is [1, 2]")
        parts, done = list[Array](), 0
        for texts in (chunk for chunk in self.texts.chunks if len(chunk)):
            spaced = pc.replace_substring(pc.replace_substring(pc.utf8_trim(texts, "[]{}() \r\n"), ",", " "), ";", " ")
            lists = pc.ascii_split_whitespace(spaced)
            self.check_lengths(pc.list_value_length(lists).to_numpy(), done, parts[0].shape[1] if parts else None)
            try:
                parts.append(lists.flatten().cast(pa.float64()).to_numpy().reshape(len(texts), -1))
            except pa.ArrowInvalid:
                row = int(matches(lists.flatten(), _NUMBERS["."]).argmin()) // len(lists[0])
                self.refuse(done + row, texts[row].as_py(), "which holds something that is not a number")
            done += len(texts)
        return np.concatenate(parts)
