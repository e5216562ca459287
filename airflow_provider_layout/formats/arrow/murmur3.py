"""Spark's and Hive's variants of the 32-bit Murmur3 hash, for many values at once, each with its own seed."""

from __future__ import annotations

from typing import Any

import numpy as np

_WORDS_AT_ONCE = 8


def hash_ints(seeds: Any, values: Any) -> Any:
    return _finish(_mixed(seeds.copy(), values.astype(np.int32, copy=False).view(np.uint32)[:, None]), 4)


def hash_longs(seeds: Any, values: Any) -> Any:
    return _finish(_mixed(seeds.copy(), np.ascontiguousarray(values, np.int64).view(np.uint32).reshape(-1, 2)), 8)


def hash_bytes(seeds: Any, data: Any, starts: Any, ends: Any) -> Any:
    """Each value is a range of `data`."""
    hashes, lengths = seeds.copy(), ends - starts
    _mix_ranges(hashes, data, starts, lengths >> 2, np.dtype("<u4"))
    # Unlike standard Murmur3, Spark mixes each byte of the tail in as a whole signed word.
    _mix_ranges(hashes, data, ends - (lengths & 3), lengths & 3, np.dtype(np.int8))
    return _finish(hashes, lengths.astype(np.uint32))


def hash_bytes_as_hive(seeds: Any, data: Any, starts: Any, ends: Any) -> Any:
    hashes, lengths = seeds.copy(), ends - starts
    _mix_ranges(hashes, data, starts, lengths >> 2, np.dtype("<u4"))
    left, tail = lengths & 3, np.zeros_like(hashes)
    for index in range(3):
        rows = np.flatnonzero(left > index)
        # Unlike standard Murmur3, Hive lets each byte's sign spill over the later ones.
        tail[rows] ^= data[(ends - left)[rows] + index].view(np.int8).astype(np.uint32) << 8 * index
    return _finish(hashes ^ _scrambled(tail), lengths.astype(np.uint32))


def _mix_ranges(hashes: Any, data: Any, starts: Any, counts: Any, word: Any) -> None:
    """Mix each row's `count` words into its hash. As many as all unfinished rows have left are fetched together."""
    rows, done = np.flatnonzero(counts), 0
    own, starts, counts = hashes.take(rows), starts.take(rows), counts.take(rows)
    while len(rows):
        shortest = int(counts.min())
        while step := min(shortest - done, _WORDS_AT_ONCE):
            size = step * word.itemsize
            blocks = np.ndarray(len(data) - size + 1, f"V{size}", data, strides=(1,))
            words = blocks[starts + done * word.itemsize].view(word).reshape(-1, step)
            _mixed(own, words.astype(np.uint32, copy=False))
            done += step
        hashes[rows] = own
        left = np.flatnonzero(counts > done)
        rows, own, starts, counts = rows.take(left), own.take(left), starts.take(left), counts.take(left)


def _mixed(hashes: Any, words: Any) -> Any:
    """In place. `words` has a row for each hash."""
    for column in _scrambled(words).T:
        hashes ^= column
        _rotated(hashes, 13)
        hashes *= np.uint32(5)
        hashes += np.uint32(0xE6546B64)
    return hashes


def _scrambled(words: Any) -> Any:
    words = _rotated(words * np.uint32(0xCC9E2D51), 15)
    words *= np.uint32(0x1B873593)
    return words


def _finish(hashes: Any, length: Any) -> Any:
    hashes ^= np.uint32(length)
    for bits, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        hashes ^= hashes >> bits
        hashes *= np.uint32(factor)
    hashes ^= hashes >> 16
    return hashes


def _rotated(values: Any, bits: int) -> Any:
    """In place."""
    high = values >> (32 - bits)
    values <<= bits
    values |= high
    return values
