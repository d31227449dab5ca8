"""Counting the n-grams of texts in compiled code. An n-gram is a substring, and is found by a 64-bit hash of it."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from widemargin.kernels.matrix import Doubles, Indexes
from widemargin.runtime.binding import constants
from widemargin.runtime.compiler import compiled, helper

type CodePoints = NDArray[np.uint32]
type Hashes = NDArray[np.uint64]

WORDS, CHARACTERS, WITHIN_WORDS = range(3)
"""Words have one space between them. For WITHIN_WORDS, each word has a space of its own on either side."""
COUNT, LOG_COUNT, PRESENCE = range(3)

_SPACE = ord(" ")
_SEED, _MULTIPLIER, _HALF = np.uint64(0x243F6A8885A308D3), np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
_BITS = 32


class Ngrams(NamedTuple):
    unit: int
    shortest: int
    longest: int


class TermIndex(NamedTuple):
    """A hash table with linear probing."""

    slots: Indexes
    """A term's position, or −1. The length is a power of two."""
    hashes: Hashes


def code_points(texts: Sequence[str]) -> tuple[CodePoints, Indexes]:
    """The texts end to end, and where each starts and the last ends."""
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "replace"), np.uint32)
    return codes, np.array([0, *accumulate(map(len, texts))], np.int64)


def empty_index(room: int) -> TermIndex:
    return TermIndex(np.full(2 << room.bit_length(), -1, np.int64), np.empty(room, np.uint64))


def term_index(terms: Sequence[str]) -> TermIndex:
    _add_terms(*code_points(terms), index := empty_index(len(terms)))
    return index


@helper
def _extended(hashed: np.uint64, code: np.uint32) -> np.uint64:
    product = (hashed ^ np.uint64(code)) * _MULTIPLIER
    return product ^ (product >> _HALF)


@helper
def _slot(index: TermIndex, hashed: np.uint64) -> int:
    """The slot that has this hash, or else the empty one where it belongs."""
    mask = len(index.slots) - 1
    slot = np.int64(hashed >> _HALF) & mask
    while index.slots[slot] >= 0 and index.hashes[index.slots[slot]] != hashed:
        slot = (slot + 1) & mask
    return slot  # type: ignore[return-value]


@compiled
def _add_terms(codes: CodePoints, starts: Indexes, index: TermIndex) -> None:
    for term in range(len(starts) - 1):
        hashed = _SEED
        for place in range(starts[term], starts[term + 1]):
            hashed = _extended(hashed, codes[place])
        index.hashes[term] = hashed
        index.slots[_slot(index, hashed)] = term


@helper
def _ngrams_from(text: CodePoints, start: int, ngrams: Ngrams, hashes: Hashes, ends: Indexes) -> int:
    """Fill in the hash and the end of each n-gram that begins at `start`, and return their number."""
    if ngrams.unit == WORDS and start > 0 and text[start - 1] != _SPACE:
        return 0
    hashed, length, count = _SEED, 0, 0
    for end in range(start + 1, len(text) + 1):
        hashed = _extended(hashed, text[end - 1])
        is_before_space = end == len(text) or text[end] == _SPACE
        if ngrams.unit == WORDS and not is_before_space:
            continue
        length += 1
        ends_word = ngrams.unit == WITHIN_WORDS and is_before_space and text[end - 1] == _SPACE
        # As in scikit-learn, a word that is shorter than every n-gram counts once.
        if length >= ngrams.shortest or (ends_word and length > 1 and text[start] == _SPACE):
            hashes[count], ends[count] = hashed, end
            count += 1
        if ends_word or length == ngrams.longest:
            break
    return count


@compiled
def find_terms(codes: CodePoints, starts: Indexes, ngrams: Ngrams, index: TermIndex, found: Indexes) -> int:
    """Add every n-gram to `index`, and return their number.

    Each gets a row of `found`: where it first starts and ends, how many texts have it, and the last that did.
    """
    hashes, ends, count = np.empty(ngrams.longest, np.uint64), np.empty(ngrams.longest, np.int64), 0
    for row in range(len(starts) - 1):
        text = codes[starts[row] : starts[row + 1]]
        for start in range(len(text)):
            for each in range(_ngrams_from(text, start, ngrams, hashes, ends)):
                slot = _slot(index, hashes[each])
                if index.slots[slot] < 0:
                    index.slots[slot], index.hashes[count] = count, hashes[each]
                    found[count, 0], found[count, 1] = starts[row] + start, starts[row] + ends[each]
                    found[count, 2], found[count, 3] = 0, -1
                    count += 1
                term = index.slots[slot]
                found[term, 2] += found[term, 3] != row
                found[term, 3] = row
    return count


@compiled
def weigh_terms(
    bound: Any, codes: CodePoints, starts: Indexes, first: int, ends_out: Indexes, places: Indexes, values: Doubles
) -> int:
    """Write each text's weighted terms as a row of CSR, with places from `first`, and return the number of entries."""
    ngrams, index, weights, frequency, norm, scale = constants(bound)
    hashes, ends = np.empty(ngrams.longest, np.uint64), np.empty(ngrams.longest, np.int64)
    # A bit for each term gives a row's terms in order with no sorting, and says which counts are the row's own.
    counts, is_counted = np.empty(len(weights), np.int32), np.zeros(len(weights) // _BITS + 1, np.int64)
    entry = ends_out[0] = 0
    for row in range(len(starts) - 1):
        text = codes[starts[row] : starts[row + 1]]
        for start in range(len(text)):
            for each in range(_ngrams_from(text, start, ngrams, hashes, ends)):
                term = index.slots[_slot(index, hashes[each])]
                if term >= 0:
                    group, bit = term // _BITS, 1 << (term % _BITS)
                    counts[term] = counts[term] + 1 if is_counted[group] & bit else 1
                    is_counted[group] |= bit
        size = 0.0
        for group in range(len(is_counted)):
            while is_counted[group]:
                lowest = is_counted[group] & -is_counted[group]
                is_counted[group] ^= lowest
                term = group * _BITS + math.frexp(float(lowest))[1] - 1
                count = 1.0 if frequency == PRESENCE else float(counts[term])
                value = weights[term] * (1 + math.log(count) if frequency == LOG_COUNT and count > 1 else count)
                places[entry], values[entry] = first + term, value
                size += value * value if norm == 2 else abs(value)
                entry += value != 0
        factor = scale / (math.sqrt(size) if norm == 2 else size if norm == 1 else 1.0)
        for place in range(ends_out[row], entry):
            values[place] *= factor
        ends_out[row + 1] = entry
    return entry
