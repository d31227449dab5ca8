"""Where a kernel operator comes from."""

from collections.abc import Callable

from widemargin.errors import InputError
from widemargin.kernels.cpu.layout import Layout
from widemargin.kernels.cpu.operator import LinearOperator, TileOperator, lowest_precision
from widemargin.kernels.functions import Kernel
from widemargin.kernels.gpu.device import Gpu
from widemargin.kernels.gpu.operator import GpuOperator
from widemargin.kernels.gpu.rows import DeviceRows
from widemargin.kernels.matrix import Indexes, Matrix
from widemargin.kernels.operator import FeatureOperator, KernelOperator, Precision

_LARGEST_TERM_SIZE = 1e75  # Its fourth power, which a solver's sums of squares reach, still fits float64.


def kernel_operator(
    kernel: Kernel,
    matrix: Matrix,
    index: Indexes,
    threads: int,
    lowest: Precision = Precision.DOUBLE,
    may_centre: bool = False,
) -> FeatureOperator:
    """To train on matrix[index], in the lowest precision from `lowest` up that is likely to do.

    A linear kernel's rows may be centred if the coefficients will sum to zero.
    """
    layout = _training_layout(kernel, matrix, index, threads, may_centre)
    has_weights = kernel.name == "linear" and (layout.dense or layout.width <= 16 * matrix.nnz)
    kind = LinearOperator if has_weights else TileOperator
    return kind(layout, matrix, index, lowest_precision(layout, lowest), threads)


def gpu_operator(
    kernel: Kernel,
    matrix: Matrix,
    index: Indexes,
    threads: int,
    lowest: Precision = Precision.DOUBLE,
    may_centre: bool = False,
) -> KernelOperator:
    """As `kernel_operator`, with the rows held dense on the GPU."""
    gpu, layout = Gpu(), _training_layout(kernel, matrix, index, threads, may_centre)
    lowest = max(lowest, Precision.SINGLE if gpu.has_true_float32 else Precision.DOUBLE)
    return GpuOperator(layout, DeviceRows(gpu, layout, matrix, index, threads), lowest_precision(layout, lowest))


OPERATORS: dict[str, Callable[..., KernelOperator]] = {"cpu": kernel_operator, "cuda": gpu_operator}
"""For training, by device."""


def _training_layout(kernel: Kernel, matrix: Matrix, index: Indexes, threads: int, may_centre: bool) -> Layout:
    layout = Layout(kernel, matrix, index, may_centre and kernel.name == "linear", threads)
    if not layout.term_sizes.max() < _LARGEST_TERM_SIZE:
        raise InputError(f"the {kernel.name} kernel overflows on these rows; scale the features first")
    return layout


def scoring_operator(kernel: Kernel, vectors: Matrix, index: Indexes, precision: Precision) -> FeatureOperator:
    """To predict from vectors[index], in a precision that has been checked for them."""
    layout = Layout(kernel, vectors, index)
    kind = LinearOperator if kernel.name == "linear" else TileOperator
    return kind(layout, vectors, index, Precision.DOUBLE if layout.form.by_differences else precision, 1)
