"""Weighted least squares for a block of features, under many labellings at once."""

from array_api_compat import array_namespace

from gpudiff._core.arrays import Array

_RIDGE = 1e-13
# A sum of squares under this share of the one that it came from is rounding.
ROUNDING = 1e-9


class Regression:
    """(features, slots) values, less their fit to the orthonormal columns of `nuisance`.

    An empty slot has no weight. One row of values, or of weights, may serve for all.
    """

    def __init__(self, values: Array, weights: Array, nuisance: Array) -> None:
        xp = self._xp = array_namespace(values)
        self._weights, roots = weights, xp.sqrt(weights)
        scaled = roots[:, :, None] * nuisance
        # The ridge silences a column that the slots with values do not need.
        ridge = _RIDGE * xp.maximum(xp.max(weights, axis=1), 1.0)[:, None, None]
        gram = scaled.mT @ scaled + ridge * xp.eye(nuisance.shape[1], dtype=xp.float64)
        basis = scaled @ xp.linalg.inv(xp.linalg.cholesky(gram)).mT
        self.leverages = xp.sum(basis**2, axis=2)
        self.freedom = xp.round(xp.sum(xp.sign(weights) - self.leverages, axis=1))
        self._basis = roots[:, None, :] * basis.mT
        start = roots * values
        rest = start - (start[:, None, :] @ basis @ basis.mT)[:, 0, :]
        total = xp.sum(rest**2, axis=1)
        varies = total > ROUNDING**2 * xp.sum(start**2, axis=1)
        self.total = xp.where(varies, total, 0.0)
        self._weighted = xp.where(varies[:, None], roots * rest, 0.0)

    def explained(self, predictors: Array) -> tuple[Array, Array]:
        """Return the sums of squares that (contrasts, slots, labellings) explain, and their ranks.

        Both are (features, labellings). The contrasts are swept out one at a time.
        """
        xp, columns = self._xp, self._xp.unstack(predictors)
        cross = [self._weighted @ x for x in columns]
        flat = xp.reshape(self._basis, (-1, predictors.shape[1]))
        fitted = [xp.reshape(flat @ x, (*self._basis.shape[:2], -1)) for x in columns]
        gram = [
            [
                self._weights @ (x * y) - xp.sum(fitted[i] * fitted[j], axis=1)
                for j, y in enumerate(columns[: i + 1])
            ]
            for i, x in enumerate(columns)
        ]
        least = ROUNDING * xp.sum(self._weights, axis=1, keepdims=True)
        between: Array = 0.0
        rank: Array = 0.0
        for j in range(len(columns)):
            counts = gram[j][j] > least
            inverse = xp.where(counts, 1 / gram[j][j], 0.0)
            between = between + cross[j] ** 2 * inverse
            rank = rank + xp.astype(counts, xp.float64)
            for i in range(j + 1, len(columns)):
                slope = gram[i][j] * inverse
                cross[i] = cross[i] - slope * cross[j]
                for k in range(j + 1, i + 1):
                    gram[i][k] = gram[i][k] - slope * gram[k][j]
        return between, rank
