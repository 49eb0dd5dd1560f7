import numpy as np
from numpy.testing import assert_array_equal

from gpudiff.backends import select_backend, to_host
from gpudiff.correlation.measures import ties


def test_permuted_groups_take_the_real_groups_values(device):
    rng = np.random.default_rng(0)
    real = rng.permutation(np.arange(40) < 15).astype(int)
    x = np.float32(rng.lognormal(size=(3, 40)) * (rng.random((3, 40)) > np.take([0.9, 0.1], real)))
    x[2] = np.arange(40)
    backend = select_backend(device)

    def changed(labels):
        with backend.activate():
            rows = backend.asarray(x)
            return to_host(ties.with_real_values(rows, np.arange(3), real, labels, backend))

    assert_array_equal(changed(real), x)
    labels = rng.permutation(real)
    for group in 0, 1:
        assert_array_equal(
            np.sort(changed(labels)[:, labels == group]), np.sort(x[:, real == group])
        )
    assert ties.are_uneven([x[:, real == 0], x[:, real == 1]]).tolist() == [True, True, False]
