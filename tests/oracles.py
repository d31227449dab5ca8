"""Plain float64 NumPy, which shares nothing with the product, and seeded data sets."""

import numpy as np
from scipy.sparse import issparse
from scipy.spatial.distance import cdist


def dense(matrix):
    return np.asarray(matrix.toarray() if issparse(matrix) else matrix, dtype=np.float64)


def kernel_matrix(rows, vectors, name, gamma=1.0, degree=3, coef0=0.0):
    rows, vectors = dense(rows), dense(vectors)
    if name == "rbf":
        return np.exp(-gamma * cdist(rows, vectors, "sqeuclidean"))
    if name == "laplacian":
        return np.exp(-gamma * cdist(rows, vectors, "cityblock"))
    dots = rows @ vectors.T
    if name == "linear":
        return dots
    return np.tanh(gamma * dots + coef0) if name == "sigmoid" else (gamma * dots + coef0) ** degree


def exact_scores(fitted, X):
    """A fit with one output, from its public attributes, without the intercept."""
    if fitted.kernel == "linear":  # On unscaled rows, a float64 kernel matrix would itself be off by more than tol.
        weights = dense(fitted.dual_coef_)[0].astype(np.longdouble) @ dense(fitted.support_vectors_)
        return (dense(X) @ weights).astype(np.float64)
    values = kernel_matrix(X, fitted.support_vectors_, fitted.kernel, fitted._gamma, fitted.degree, fitted.coef0)
    return values @ dense(fitted.dual_coef_)[0]


def _gap(gradient, beta, lower, upper):
    slack = 1e-9 * np.where(np.isinf(upper - lower), 0, upper - lower)
    assert (beta >= lower - slack).all() and (beta <= upper + slack).all(), "a multiplier is out of its bounds"
    rising, falling = gradient[beta < upper - slack], gradient[beta > lower + slack]
    return max(0.0, rising.max(initial=-np.inf) - falling.min(initial=np.inf))


def _squared_loss_gap(fitted, y, weight, beta, scores):
    """The dual has no upper bound, and 1 / (2 C weight) on its diagonal."""
    zeros, free = np.zeros(len(beta)), np.full(len(beta), np.inf)
    if fitted.kind == "svr":
        both, ridge = np.r_[beta.clip(min=0), beta.clip(max=0)], np.tile(0.5 / (fitted.C * weight), 2)
        gradient = np.r_[y - scores - fitted.epsilon, y - scores + fitted.epsilon] - ridge * both
        return _gap(gradient, both, np.r_[zeros, -free], np.r_[free, zeros])
    positive = np.asarray(y) == fitted.classes_[1]
    ridge = 0.5 / (fitted.C * weight * fitted.class_weight_[positive.astype(int)])
    gradient = np.where(positive, 1, -1) - scores - ridge * beta
    return _gap(gradient, beta, np.where(positive, 0, -free), np.where(positive, free, 0))


def kkt_gap(fitted, X, y=None, sample_weight=None):
    """The KKT gap in LIBSVM's units, for any of the five machines with one output."""
    count = X.shape[0]
    weight = np.ones(count) if sample_weight is None else np.asarray(sample_weight, dtype=float)
    beta, scores, zeros = np.zeros(count), exact_scores(fitted, X), np.zeros(count)
    beta[fitted.support_] = dense(fitted.dual_coef_)[0]
    if fitted.kind == "one-class":
        np.testing.assert_allclose(beta.sum(), fitted.nu * weight.sum(), rtol=1e-9)
        return _gap(-scores, beta, zeros, weight)
    assert abs(beta.sum()) <= 1e-9 * np.abs(beta).sum()
    if getattr(fitted, "loss", "").startswith("squared"):
        return _squared_loss_gap(fitted, y, weight, beta, scores)
    if fitted.kind in ("svr", "nu-svr"):
        bound, up, down, residual = fitted.C * weight, beta.clip(min=0), beta.clip(max=0), y - scores
        if fitted.kind == "nu-svr":
            return max(_gap(residual, up, zeros, bound), _gap(residual, down, -bound, zeros))
        gradient = np.concatenate([residual - fitted.epsilon, residual + fitted.epsilon])
        return _gap(gradient, np.r_[up, down], np.r_[zeros, -bound], np.r_[bound, zeros])
    positive = np.asarray(y) == fitted.classes_[1]
    signs, weight = np.where(positive, 1.0, -1.0), weight * fitted.class_weight_[positive.astype(int)]
    if fitted.kind == "svc":
        bound = fitted.C * weight
        return _gap(signs - scores, beta, np.where(positive, 0, -bound), np.where(positive, bound, 0))
    rho = fitted.nu * weight.sum() / np.abs(beta).sum()
    alpha, gradient = rho * signs * beta, -rho * signs * scores
    return max(_gap(gradient[side], alpha[side], zeros[side], weight[side]) for side in (positive, ~positive))


def dual_objective(fitted, X, y):
    """In float64, for two classes under the hinge loss, or regression. `objective_` may come from float32 values."""
    beta = dense(fitted.dual_coef_)[0]
    quadratic = beta @ exact_scores(fitted, X[fitted.support_]) / 2
    if fitted.kind in ("svc", "nu-svc"):
        return quadratic - np.abs(beta).sum() * (fitted.kind == "svc")
    ridge = beta @ beta / (4 * fitted.C) if getattr(fitted, "loss", "").startswith("squared") else 0
    return quadratic + ridge - y[fitted.support_] @ beta + getattr(fitted, "epsilon", 0) * np.abs(beta).sum()


def features(rows, columns, seed=0, density=1.0):
    random = np.random.default_rng(seed)
    return random.normal(size=(rows, columns)) * (random.random((rows, columns)) < density)


def regression_data(rows, columns, seed=0, density=1.0, noise=0.3):
    X, random = features(rows, columns, seed, density), np.random.default_rng(seed + 1)
    directions = X @ random.normal(size=(columns, 2)) / np.sqrt(columns * density)
    return X, directions[:, 0] + np.sin(2 * directions[:, 1]) + noise * random.normal(size=rows)


def class_data(rows, columns, seed=0, density=1.0, classes=2, noise=0.3):
    X, values = regression_data(rows, columns, seed, density, noise)
    return X, values.argsort().argsort() * classes // rows


def two_blobs(rows):
    """Many rows with few support vectors."""
    y = np.arange(rows) % 2
    return features(rows, 2) + 4 * y[:, None], y
