"""Square blocks of a kernel matrix. Where values are costly, the lower triangle is computed and then mirrored."""

from functools import partial

import numpy as np

from widemargin.kernels.cpu.panels import WHOLE_PANELS, pack, strides
from widemargin.kernels.cpu.rows import TileRows
from widemargin.kernels.cpu.sweep import Block, sweep
from widemargin.kernels.functions import Form
from widemargin.kernels.matrix import Floats, Indexes
from widemargin.runtime.aligned import padded_empty
from widemargin.runtime.compiler import compiled
from widemargin.runtime.simd import claim, lane_count, square_side, transpose
from widemargin.runtime.threads import in_slices, run_together

_VALUES_PER_THREAD = 1 << 19  # Mirroring fewer takes less time than waking a thread.


def square_block(form: Form, rows: TileRows, members: Indexes, threads: int, mirrored: bool) -> Floats:
    block = padded_empty(len(members), len(members), rows.offsets.dtype)

    def fill_columns(some: slice) -> None:
        first_row = some.start if mirrored else 0
        panels, sink = pack(form, rows, members[some], threads), Block(block[first_row:], some.start)
        sweep(form, rows, members[first_row:], panels, sink, threads, is_triangular=mirrored)

    in_slices(fill_columns, len(members), rows.width, 1, WHOLE_PANELS)
    if mirrored:
        run_together(partial(_mirror, block, np.zeros(1, np.int64)), threads, 1 + block.size // _VALUES_PER_THREAD)
    return block


@compiled
def _mirror(block: Floats, cursor: Indexes) -> None:
    """Fill each row past its diagonal. Threads claim bands of rows."""
    (size, padded), side, band = block.shape, square_side(block), lane_count(block)
    starts, squared = strides(padded, side), size // side * side
    while True:
        top = claim(cursor, band)
        if top >= size:
            return
        for left in range(top, squared, side):
            for row in range(top, min(top + band, left), side):
                transpose(block, starts, left * padded + row, block, starts, row * padded + left)
        for row in range(top, min(top + band, size)):
            for column in range(row + 1, min(row // side * side + side, squared)):
                block[row, column] = block[column, row]
            for column in range(max(row + 1, squared), padded):
                block[row, column] = block[column, row] if column < size else 0
