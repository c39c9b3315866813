"""The few header fields of H.264 and HEVC that show lost frames and fields, read without decoding.

Names follow ITU-T H.264 and H.265, section 7.3. A packet is a run of NAL units, and a picture one or more
units called slices.
"""

import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

_START_CODE = b"\0\0\1"
_HOLE = bytes(128)  # A slice never holds three zero bytes in a row.
_HIGH_PROFILES = frozenset({44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244})


class Slice(NamedTuple):
    """What a picture's first slice says."""

    counter: int | None  # frame_num in H.264, the picture order count in HEVC; None if it may skip
    cycle: int  # where the counter wraps
    is_idr: bool  # nothing before it is needed again, and the counter starts anew
    may_reorder: bool = False  # frames may be stored in another order than they are shown
    is_reference: bool = True
    is_intra: bool = True
    is_bottom_field: bool | None = None  # None for a whole frame


class _Bits:
    def __init__(self, data: bytes) -> None:
        data = data.replace(b"\0\0\3", b"\0\0")
        self._value, self._left = int.from_bytes(data), 8 * len(data)

    def take(self, count: int) -> int:
        """Raises ValueError past the end."""
        self._left -= count
        taken = self._value >> self._left
        self._value -= taken << self._left
        return taken

    def golomb(self, times: int = 1) -> int:
        """The last of some unsigned Exp-Golomb codes."""
        for _ in range(times):
            value = self.take(2 * (self._left - self._value.bit_length()) + 1) - 1
        return value


class SliceReader:
    """Reads one stream's packets in order, since a slice's layout depends on the parameter sets before it."""

    slice_types: range

    def __init__(self, extradata: bytes | None) -> None:
        self._sequences: dict[int, tuple[int, ...]] = {}
        self._pictures: dict[int, tuple[int, ...]] = {}
        self._length_bytes = 0  # In MP4 and MKV each unit follows its length, elsewhere a start code.
        self.configure(extradata or b"")

    def configure(self, extradata: bytes) -> None:
        with suppress(ValueError, IndexError, struct.error):
            if extradata.startswith(b"\1"):
                for unit in self._configuration_units(extradata):
                    self._read_parameters(unit)
            else:
                self.read(extradata)

    def read(self, packet: bytes) -> Slice | None:
        """None if the packet holds no picture. Raises ValueError if it is damaged."""
        start = None
        for start in self._starts(packet):
            if self._type(packet[start]) in self.slice_types:
                try:
                    return self._read_slice(packet[start : start + 24])
                except KeyError:  # The decoder may know parameter sets that were not seen here.
                    return Slice(None, 1, is_idr=False)
            with suppress(ValueError):
                self._read_parameters(packet[start : start + 512])
        size = self._length_bytes
        if start is None or (
            size and start + int.from_bytes(packet[start - size : start]) + size < len(packet)
        ):
            raise ValueError("its units break off before any slice")
        return None

    def has_hole(self, packet: bytes) -> bool:
        """Whether a run of zeros lies within a slice. At its end they may be padding."""
        return _HOLE in packet and any(
            kind in self.slice_types and _HOLE in unit.rstrip(b"\0") for kind, unit in self._units(packet)
        )

    def _starts(self, packet: bytes) -> Iterator[int]:
        at, size = 0, self._length_bytes
        if size == 4 and packet[1:4] == _START_CODE and int.from_bytes(packet[5:9]) > len(packet):
            size = 0  # Some cameras put start codes in an MP4.
        while size and at + size < len(packet):
            length = int.from_bytes(packet[at : at + size])
            if not 0 < length <= len(packet) - at - size:
                return
            yield at + size
            at += size + length
        while not size and 3 <= (at := packet.find(_START_CODE, at) + 3) < len(packet):
            yield at

    def _units(self, packet: bytes) -> Iterator[tuple[int, bytes]]:
        """Each unit's type, and its bytes from its length or start code on."""
        prefix = self._length_bytes or len(_START_CODE)
        for start, following in pairwise([*self._starts(packet), len(packet) + prefix]):
            yield self._type(packet[start]), packet[start - prefix : following - prefix]

    def _type(self, header: int) -> int:
        raise NotImplementedError

    def _configuration_units(self, record: bytes) -> Iterator[bytes]:
        raise NotImplementedError

    def _read_parameters(self, unit: bytes) -> None:
        raise NotImplementedError

    def _read_slice(self, unit: bytes) -> Slice:
        raise NotImplementedError


class H264Reader(SliceReader):
    slice_types = range(1, 6)

    def _type(self, header: int) -> int:
        return header & 31

    def _configuration_units(self, record: bytes) -> Iterator[bytes]:
        self._length_bytes, at = record[4] % 4 + 1, 5
        for _ in "SPS", "PPS":
            units, at = _sized_units(record, at + 1, record[at] & 31)
            yield from units

    def _read_parameters(self, unit: bytes) -> None:
        if (kind := self._type(unit[0])) == 8:
            bits = _Bits(unit[1:])
            identifier = bits.golomb()
            self._pictures[identifier] = (bits.golomb(),)
        elif kind == 7:
            self._read_sequence(_Bits(unit[1:]))

    def _read_sequence(self, bits: _Bits) -> None:
        profile, identifier, plane_bits = bits.take(24) >> 16, bits.golomb(), 0
        if profile in _HIGH_PROFILES:
            is_444 = bits.golomb() == 3
            plane_bits = 2 * bits.take(is_444)
            bits.golomb(2)  # bit depths
            if bits.take(2) & 1:
                for size in [16] * 6 + [64] * (6 if is_444 else 2):
                    _skip_scaling_list(bits, size)
        counter_bits, order_type = bits.golomb() + 4, bits.golomb()
        if order_type == 0:
            bits.golomb()
        elif order_type == 1:
            bits.take(1)
            for _ in range(bits.golomb(3)):
                bits.golomb()
        bits.golomb()  # max_num_ref_frames
        may_skip = bits.take(1)
        bits.golomb(2)  # width and height
        self._sequences[identifier] = plane_bits, counter_bits, may_skip, not bits.take(1)

    def _read_slice(self, unit: bytes) -> Slice:
        bits = _Bits(unit[1:])
        kind = bits.golomb(2) % 5
        plane_bits, counter_bits, may_skip, has_fields = self._sequences[self._pictures[bits.golomb()][0]]
        counter = bits.take(plane_bits + counter_bits) % (cycle := 1 << counter_bits)
        is_bottom = bool(bits.take(1)) if has_fields and bits.take(1) else None
        is_idr, is_reference, is_b, is_intra = unit[0] & 31 == 5, unit[0] > 31, kind == 1, kind in (2, 4)
        return Slice(None if may_skip else counter, cycle, is_idr, is_b, is_reference, is_intra, is_bottom)


class HevcReader(SliceReader):
    slice_types = range(22)

    def without_notes(self, packet: bytes) -> bytes | None:
        """The packet without its SEI units, which cameras often malform, or None if it has none."""
        units = list(self._units(packet))
        kept = [unit for kind, unit in units if kind not in (39, 40)]
        return b"".join(kept) if 0 < len(kept) < len(units) else None

    def _type(self, header: int) -> int:
        return header >> 1

    def _configuration_units(self, record: bytes) -> Iterator[bytes]:
        self._length_bytes, at = record[21] % 4 + 1, 23
        for _ in range(record[22]):
            units, at = _sized_units(record, at + 3, int.from_bytes(record[at + 1 : at + 3]))
            yield from units

    def _read_parameters(self, unit: bytes) -> None:
        if (kind := self._type(unit[0])) == 34:
            bits = _Bits(unit[2:])
            identifier = bits.golomb()
            self._pictures[identifier] = bits.golomb(), bits.take(2) & 1, bits.take(3)
        elif kind == 33:
            self._read_sequence(_Bits(unit[2:]))

    def _read_sequence(self, bits: _Bits) -> None:
        layers = bits.take(8) >> 1 & 7
        bits.take(96)  # profile, tier and level, and then those of the layers
        present = [bits.take(2) for _ in range(8 if layers else 0)][:layers]
        bits.take(sum(88 * (flags >> 1) + 8 * (flags & 1) for flags in present))
        identifier = bits.golomb()
        plane_bits = 2 * bits.take(bits.golomb() == 3)
        bits.golomb(2)  # width and height
        if bits.take(1):
            bits.golomb(4)  # cropping
        counter_bits = min(bits.golomb(3) + 4, 16)
        reordered = bits.golomb(2 + 3 * layers * bits.take(1))  # sps_max_num_reorder_pics of the top layer
        self._sequences[identifier] = plane_bits, counter_bits, reordered

    def _read_slice(self, unit: bytes) -> Slice:
        kind, bits = self._type(unit[0]), _Bits(unit[2:])
        if not bits.take(1):
            raise ValueError("the picture's first slice is lost")
        bits.take(kind >= 16)
        sequence, output_bits, extra_bits = self._pictures[bits.golomb()]
        plane_bits, counter_bits, reordered = self._sequences[sequence]
        bits.take(extra_bits)
        bits.golomb()  # slice_type
        bits.take(output_bits + plane_bits)
        counter = 0 if kind in (19, 20) else bits.take(counter_bits)
        return Slice(counter, 1 << counter_bits, 16 <= kind <= 20, reordered > 0)


def _sized_units(record: bytes, at: int, count: int) -> tuple[list[bytes], int]:
    """Units that each follow a length of two bytes, and where they end."""
    units = []
    for _ in range(count):
        (length,) = struct.unpack_from(">H", record, at)
        units.append(record[at + 2 : at + 2 + length])
        at += 2 + length
    return units, at


def _skip_scaling_list(bits: _Bits, size: int) -> None:
    scale = 8
    for _ in range(size if bits.take(1) else 0):
        code = bits.golomb()
        scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
        if not scale:
            return
