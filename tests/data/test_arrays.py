import io

import numpy as np
import pytest
import torch

from gan_ratio.core.errors import InputError
from gan_ratio.data import storage
from gan_ratio.data.read import read, restore_encoding


def fitted(values):
    """The encoding, after the trip through a checkpoint."""
    data = read(values)
    encoding, file = data.fit_encoding(np.arange(len(data))), io.BytesIO()
    torch.save(encoding.state(), file)
    file.seek(0)
    return restore_encoding(encoding.kind, torch.load(file, weights_only=True))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_any_units_become_unit_scale_and_come_back(rng, monkeypatch):
    monkeypatch.setattr(storage, "CHUNK_VALUES", 300)
    z = rng.normal(size=(1000, 4))
    scale = np.array([1e-6, 1, 1e9, 1e-3])
    x = z * scale + [0, 5, 0, 1e9]
    before, encoding = x.copy(), fitted(x)
    stored = encoding.encode(x)
    assert stored.dtype == torch.float32
    np.testing.assert_allclose(stored, (z - z.mean(0)) / z.std(0), atol=1e-3)
    assert np.abs((encoding.decode(stored) - x) / scale).max() < 1e-3
    np.testing.assert_array_equal(encoding.features(x), before)


def test_only_the_given_rows_are_fitted():
    encoding = read([0.0, 2.0, 1000.0]).fit_encoding(np.array([0, 1]))
    assert encoding.decode(torch.tensor([[0.0], [1.0]])).tolist() == [1, 2]


@pytest.mark.parametrize("constant", [0.1, 2**62 + 1])
def test_constant_columns_come_back_exactly(constant):
    x = np.array([[constant, i] for i in range(20)])
    assert fitted(x).decode(torch.full((3, 2), 0.7))[:, 0].tolist() == [constant] * 3


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16, np.uint32, np.int64])
def test_whole_numbers_keep_their_type_and_range(rng, dtype):
    x = rng.integers(0, 7, (300, 3)).astype(dtype)
    encoding = fitted(x)
    stored = encoding.encode(x)
    assert torch.equal(stored, encoding.encode(x))
    assert len(stored.unique()) > 800
    np.testing.assert_array_equal(encoding.decode(stored), x, strict=True)
    far = encoding.decode(torch.tensor([[-1e6] * 3, [1e6] * 3]))
    np.testing.assert_array_equal(far, [x.min(0), x.max(0)])


@pytest.mark.parametrize("shape", [(), (1,), (3, 50), (10, 200), (12, 30)])
def test_floats_keep_their_shape_and_are_not_clipped(rng, shape):
    x = rng.uniform(-1, 1, (50, *shape)).astype(np.float32)
    encoding = fitted(torch.from_numpy(x).requires_grad_())
    assert encoding.shape == (x[0].size,)
    back = encoding.present(encoding.decode(encoding.encode(x)))
    np.testing.assert_allclose(back, x, atol=1e-6, strict=True)
    assert encoding.decode(torch.full((1, x[0].size), 9.0)).min() > 2


def test_heavy_tails_are_squashed_but_a_rare_mode_is_not(rng):
    mixture = rng.normal(0, 0.05, 5000) + 50 * (rng.random(5000) < 0.004)
    x = np.stack([rng.standard_cauchy(5000), mixture], axis=1)
    encoding = fitted(x)
    stored = encoding.encode(x)
    assert stored[:, 0].abs().max() < 10
    np.testing.assert_allclose(stored[:, 1], (mixture - mixture.mean()) / mixture.std(), atol=1e-5)
    np.testing.assert_allclose(encoding.decode(stored), x, rtol=1e-4, atol=1e-5)
    assert np.isfinite(encoding.decode(torch.full((1, 2), 1e4))).all()


def test_the_output_layer_exports(rng):
    encoding, x = fitted(rng.poisson(3, (99, 2, 3))), torch.linspace(-2, 2, 30).view(5, 6)
    program = torch.export.export(encoding.output_layer(), (x,))
    np.testing.assert_array_equal(program.module()(x), encoding.decode(x))


def test_writing(rng, tmp_path):
    x = rng.normal(size=(7, 2, 2)).astype(np.float32)
    encoding = fitted(x)
    for name in ("a.npy", "a.csv"):
        encoding.write(iter([x[:4], x[4:]]), 7, tmp_path / name)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), x, strict=True)
    text = np.loadtxt(tmp_path / "a.csv", np.float32, delimiter=",", skiprows=1)
    np.testing.assert_array_equal(text, x.reshape(7, 4))
    with pytest.raises(InputError, match=r"\.npy or \.csv"):
        encoding.write([x], 7, tmp_path / "a.xlsx")


def test_equal_rows_have_equal_hashes():
    hashes = read([[0.0, 1.0], [1.0, 0.0], [-0.0, 1.0]]).row_hashes()
    assert hashes.dtype == np.uint64
    assert hashes[0] == hashes[2] != hashes[1]
    assert read([[0, 1]]).row_hashes()[0] == hashes[0]


def test_matching_the_first_data():
    pairs = read(np.ones((5, 2)))
    assert read([3, 4], like=pairs).values.tolist() == [[3, 4]]
    assert read([3, 4], like=fitted(np.ones((5, 1)))).values.tolist() == [[3], [4]]
    assert read(3.0, like=read(np.ones(5))).values.tolist() == [3]
    with pytest.raises(InputError, match=r"\(3,\).*\(2,\)"):
        read(np.ones((5, 3)), like=pairs)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([[1.0], [np.nan]], "NaN, first in row 1"),
        ([np.inf, 1.0], "infinity, first in row 0"),
        ([[1, 2], [3]], "different lengths"),
        (np.ones(3, complex), "complex"),
        (np.ones((0, 2)), "empty"),
        ([], "empty"),
        (np.array([None, 1]), "Python objects"),
        (["a", "b"], "text"),
        (np.ma.masked_less([1.0, 2.0], 1.5), "masked"),
        (3.0, "single number"),
        (np.zeros((1, 1_000_001), bool), "limit of 1,000,000"),
        ({"x": [1]}, "from a dict"),
    ],
)
def test_bad_arrays_are_refused_in_one_line(source, message):
    with pytest.raises(InputError, match=message) as caught:
        read(source)
    assert "\n" not in str(caught.value)
