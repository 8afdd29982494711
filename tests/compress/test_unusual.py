"""Valid streams that no ordinary encoder writes. They pass our checks, so nvCOMP must decode them."""

import random

import pytest

from baracuda.compress import decompress_batch
from tests.compress.peers import READERS

ORDER = (16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15)
FIXED = ([8] * 144 + [9] * 112 + [7] * 24 + [8] * 8, [5] * 32)


def spread(chance, most):
    """A number from 1 to ``most``, which is as likely to be small as large."""
    return min(most, int(2 ** chance.uniform(0, most.bit_length() + 0.5)))


class Bits:
    def __init__(self):
        self.digits = []

    def put(self, value, count):
        self.digits.append(f"{value:0{count}b}"[::-1] if count else "")

    def pad(self):
        self.put(0, -sum(map(len, self.digits)) % 8)

    def bytes(self):
        self.pad()
        digits = "".join(self.digits)
        return int(digits[::-1], 2).to_bytes(len(digits) // 8, "little")


def random_lengths(chance, symbols, count, longest):
    """A complete code of any shape, or for one symbol, a bit."""
    leaves, lopsided = [1, 1], chance.random()
    while len(leaves) < len(symbols):
        split = [each for each in leaves if each < longest]
        depth = max(split) if chance.random() < lopsided else chance.choice(split)
        leaves.remove(depth)
        leaves += [depth + 1] * 2
    chance.shuffle(leaves)
    chosen = dict(zip(symbols, leaves, strict=False))
    return [chosen.get(symbol, 0) for symbol in range(count)]


def canonical(lengths):
    codes, code, previous = {}, 0, 0
    for length, symbol in sorted((length, symbol) for symbol, length in enumerate(lengths) if length):
        code <<= length - previous
        codes[symbol], code, previous = f"{code:0{length}b}", code + 1, length
    return codes


def dynamic_header(chance, out):
    literals = {256, *chance.sample(range(286), spread(chance, 286) - 1)}
    distances = chance.sample(range(30), spread(chance, 31) - 1)
    counts = chance.randint(max(literals) + 1, 286), chance.randint(max(distances, default=0) + 1, 30)
    tables = random_lengths(chance, sorted(literals), counts[0], 15), random_lengths(chance, distances, counts[1], 15)
    lengths, steps, at = tables[0] + tables[1], [], 0
    while at < len(lengths):  # a repeat may run from one table into the other
        same = next((n for n, each in enumerate(lengths[at:]) if each != lengths[at]), len(lengths) - at)
        choices = [(lengths[at], 1, 1, 0)]
        choices += [(16, 3, 6, 2)] * (at > 0 and lengths[at - 1] == lengths[at])
        choices += [(17, 3, 10, 3), (18, 11, 138, 7)] * (lengths[at] == 0)
        symbol, least, most, bits = chance.choice([each for each in choices if each[1] <= same])
        count = chance.randint(least, min(most, same))
        steps.append((symbol, count - least, bits))
        at += count
    used = random_lengths(chance, sorted({0, 18, *(each[0] for each in steps)}), 19, 7)
    listed = chance.randint(max(4, *(i + 1 for i, each in enumerate(ORDER) if used[each])), 19)
    for value, bits in (
        (counts[0] - 257, 5),
        (counts[1] - 1, 5),
        (listed - 4, 4),
        *((used[i], 3) for i in ORDER[:listed]),
    ):
        out.put(value, bits)
    codes = canonical(used)
    for symbol, value, bits in steps:
        out.digits.append(codes[symbol])
        out.put(value, bits)
    return tables


def deflate(chance):
    out, size = Bits(), 0
    for left in reversed(range(spread(chance, 6))):
        kind = chance.choice((0, 1, 2, 2, 2))
        out.put((left == 0) | kind << 1, 3)
        if kind == 0:
            count = spread(chance, 3000) - 1
            out.pad()
            out.put(count | (count ^ 0xFFFF) << 16, 32)
            out.put(chance.getrandbits(8 * count), 8 * count)
            size += count
            continue
        literals, distances = map(canonical, FIXED if kind == 1 else dynamic_header(chance, out))
        for symbol in chance.choices([each for each in literals if each < 286], k=spread(chance, 1000) - 1):
            if symbol < 256:
                out.digits.append(literals[symbol])
                size += 1
            elif symbol > 256 and distances:
                index, code = symbol - 257, chance.choice(list(distances))
                bits, more = (0 if index == 28 else max(index // 4 - 1, 0)), max(code // 2 - 1, 0)
                extra, further = (chance.choice((0, (1 << n) - 1, chance.getrandbits(n))) for n in (bits, more))
                if code < 30 and ((2 + code % 2) << more if more else code) + further < size:
                    for digits, value, count in ((literals[symbol], extra, bits), (distances[code], further, more)):
                        out.digits.append(digits)
                        out.put(value, count)
                    size += 3 + extra + ((4 + index % 4) << bits if bits else 255 if index == 28 else index)
        out.digits.append(literals[256])
    return out.bytes(), size


def snappy(chance):
    parts, size, copying = [], 0, chance.random()
    for _ in range(spread(chance, 2000)):
        if size and chance.random() < copying:
            distance, count = spread(chance, size), spread(chance, 64)
            forms = [(count - 1 << 2 | 3 | distance << 8, 5)]
            forms += [(count - 1 << 2 | 2 | distance << 8, 3)] * (distance < 1 << 16)
            forms += [(distance >> 8 << 5 | count - 4 << 2 | 1 | distance % 256 << 8, 2)] * (
                3 < count < 12 and distance < 2048
            )
            value, width = chance.choice(forms)
            parts.append(value.to_bytes(width, "little"))
        else:
            count = spread(chance, 70_000 if chance.random() < 0.005 else 70)
            width = chance.randint(0 if count <= 60 else ((count - 1).bit_length() + 7) // 8, 4)
            tag = (59 + width << 2 | count - 1 << 8) if width else count - 1 << 2
            parts.append(tag.to_bytes(1 + width, "little") + chance.randbytes(count))
        size += count
    digits = chance.randint((size.bit_length() + 6) // 7, 5)  # perhaps more than it takes
    return bytes(size >> 7 * i & 127 | (i < digits - 1) << 7 for i in range(digits)) + b"".join(parts), size


def lz4_block(chance):
    def sequence(literals, match, distance):
        ends = [b"\xff" * ((n - 15) // 255) + bytes([(n - 15) % 255]) if n >= 15 else b"" for n in (literals, match)]
        return (
            bytes([min(literals, 15) << 4 | min(match, 15)]) + ends[0] + chance.randbytes(literals) + distance + ends[1]
        )

    parts, size = [], 0
    for _ in range(spread(chance, 500)):
        literals, match = (spread(chance, 70_000 if chance.random() < 0.01 else 40) - 1 for _ in range(2))
        literals += not size
        parts.append(sequence(literals, match, spread(chance, min(size + literals, 65535)).to_bytes(2, "little")))
        size += literals + match + 4
    last = 7 + spread(chance, 30)
    return b"".join(parts) + sequence(last, 0, b""), size + last


def check(write, seeds):
    streams, sizes = zip(*(write(random.Random(seed)) for seed in seeds), strict=True)
    codec = write.__name__
    expected = [READERS[codec](stream, size + 64) for stream, size in zip(streams, sizes, strict=True)]
    assert tuple(map(len, expected)) == sizes
    found = [each.get().tobytes() for each in decompress_batch(streams, codec)]
    assert not [seed for seed, ours, theirs in zip(seeds, found, expected, strict=True) if ours != theirs]


@pytest.mark.parametrize("write", [deflate, snappy, lz4_block])
def test_unusual_streams(gpu_place, write):
    check(write, range(300 if gpu_place == "cuda" else 40))
