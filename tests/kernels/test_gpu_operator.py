"""The GPU's operator against float64 NumPy, on array-api-strict."""

import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_array

from tests.oracles import features, kernel_matrix
from widemargin.kernels.backends import gpu_operator
from widemargin.kernels.functions import KERNELS, Kernel
from widemargin.kernels.operator import Precision
from widemargin.runtime.aligned import padded
from widemargin.solvers.policy import Policy

pytestmark = pytest.mark.filterwarnings("error")


def square(operator, rows):
    """The block, less the spare columns that the protocol allows."""
    block = operator.block(rows)
    assert np.isfinite(block).all()
    return block[:, : len(rows)]


def operator_and_matrix(name, X, precision, gamma=0.1):
    index, kernel = np.random.default_rng(0).permutation(X.shape[0])[3:], Kernel(name, gamma, 3, 0.5)
    return gpu_operator(kernel, X, index, 1, precision), kernel_matrix(X[index], X[index], name, gamma, 3, 0.5)


@pytest.mark.parametrize("memory", [2**20, 2**29], ids=["many tiles", "one tile"])
@pytest.mark.parametrize("precision", [Precision.SINGLE, Precision.DOUBLE], ids=str)
@pytest.mark.parametrize("container", [np.float64, np.float32, csr_array])
@pytest.mark.parametrize("name", KERNELS)
def test_every_operation(name, container, precision, memory, cupy):
    cupy.card.mem_info = (memory, memory)
    operator, K = operator_and_matrix(name, container(features(90, 7, density=0.6)), precision)
    random, atol = np.random.default_rng(1), np.abs(K).max() * (1e-13 if precision is Precision.DOUBLE else 1e-5)
    rows, vectors, weights = random.integers(87, size=60), random.permutation(87)[:50], random.normal(size=(50, 3))
    part, stored = K[np.ix_(rows, vectors)], np.full((62, 53), 7, precision.dtype)
    operator.store_rows(rows, vectors, stored, np.arange(60, 0, -1))

    assert operator.precision is precision and operator.block(rows).dtype == precision.dtype
    np.testing.assert_allclose(operator.diagonal(), K.diagonal(), atol=atol)
    np.testing.assert_allclose(square(operator, rows), K[np.ix_(rows, rows)], atol=atol)
    np.testing.assert_allclose(stored[60:0:-1, :50], part, atol=atol)
    assert (stored[[0, 61]] == 7).all() and (stored[:, 50:] == 7).all()
    np.testing.assert_allclose(operator.matmat(rows, vectors, weights), part @ weights, atol=10 * atol)
    np.testing.assert_allclose(operator.exact_matvec(rows, vectors, weights[:, 0]), part @ weights[:, 0], rtol=1e-10)
    assert not operator.matmat(rows, vectors[:0], weights[:0]).any()
    assert operator.matmat(rows[:0], vectors, weights).shape == (0, 3)


@pytest.mark.parametrize("width", [2, 30, 600])
@pytest.mark.parametrize("name", KERNELS)
def test_the_rounding_bound_holds(name, width, cupy):
    X = features(200, width) * np.geomspace(0.3, 3, 200)[:, None] + 1000 * (name in ("rbf", "laplacian"))
    operator, K = operator_and_matrix(name, X, Precision.COARSE, gamma=1 / width)
    errors = square(operator, np.arange(operator.count)) - K
    assert operator.precision is Precision.SINGLE
    assert (np.sqrt(np.square(errors).mean(axis=1)) <= operator.rounding / 2).all()


@pytest.mark.parametrize("name", ["rbf", "laplacian"])
def test_distances_do_not_cancel_in_clusters_far_apart(name, cupy):
    X = features(100, 4) + 1e9 * (np.arange(100) % 2)[:, None]
    operator, K = operator_and_matrix(name, X, Precision.SINGLE)
    np.testing.assert_allclose(square(operator, np.arange(operator.count)), K, atol=1e-14)


def test_sums_are_float64(cupy):
    operator = gpu_operator(Kernel("rbf"), features(5, 2), np.arange(5), 1, Precision.SINGLE)
    every, thrice = np.arange(5), np.zeros(3, int)
    sums = operator.matmat(every, thrice, np.array([1e8, 1.0, -1e8]))
    np.testing.assert_allclose(sums, operator.block(every)[:, 0], atol=1e-6)


def test_a_gpu_that_multiplies_in_tf32_is_given_float64(cupy):
    cupy.use_tf32()
    operator, K = operator_and_matrix("rbf", features(50, 8), Precision.SINGLE)
    assert operator.precision is Precision.DOUBLE
    np.testing.assert_allclose(square(operator, np.arange(operator.count)), K, atol=1e-14)


@pytest.mark.parametrize("shape", [(900, 3), (200, 300)], ids=str)
@pytest.mark.parametrize("precision", [Precision.SINGLE, Precision.DOUBLE], ids=str)
@pytest.mark.parametrize("name", ["rbf", "laplacian", "linear"])
def test_a_product_stays_within_a_sixteenth_of_the_memory(name, precision, shape, cupy):
    cupy.card.mem_info = (2**25, 2**25)
    every, weights = np.arange(shape[0]), np.ones((shape[0], 2))
    operator = gpu_operator(Kernel(name, 0.01), features(*shape), every, 1, precision)
    tracemalloc.start()
    try:
        operator.matmat(every, every, weights)
        assert tracemalloc.get_traced_memory()[1] <= 2**21
    finally:
        tracemalloc.stop()


def test_a_product_moves_neither_rows_nor_kernel_values(cupy):
    operator, _ = operator_and_matrix("rbf", features(1003, 50), Precision.SINGLE)
    cupy.uploads.clear(), cupy.downloads.clear()
    operator.matmat(np.arange(1000), np.arange(200), np.ones(200))
    assert (sorted(cupy.uploads), cupy.downloads) == ([200, 200, 1000], [1000])


def test_smo_works_on_a_block_where_it_arrives(cupy):
    block = operator_and_matrix("rbf", features(300, 5), Precision.SINGLE)[0].block(np.arange(201))
    assert padded(block) is block


def test_the_host_caches_only_values_that_are_slow_to_compute_again(cupy):
    X, every = features(50, 784), np.arange(50)
    rbf, laplacian = (gpu_operator(Kernel(name, 0.001), X, every, 1) for name in ("rbf", "laplacian"))
    assert Policy().cache_bytes(rbf, 50) == 0 < Policy().cache_bytes(laplacian, 50)
    assert not Policy().holds_smooth_matrix(rbf, 2**30)
