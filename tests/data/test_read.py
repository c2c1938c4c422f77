import gzip
import random
import struct
import subprocess
import sys
from pathlib import Path
from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset, TensorDataset

from gan_ratio.core.errors import InputError
from gan_ratio.core.options import build
from gan_ratio.data import storage
from gan_ratio.data.options import ReadKeywords, ReadOptions
from gan_ratio.data.read import read

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 10), np.uint8)
CLASSES = np.array([3, 1, 4, 1, 5, 9], np.uint8)
AUTO = ReadOptions(label="auto")


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.tobytes()


class Made(Dataset):
    def __init__(self, make):
        self.make = make

    def __len__(self):
        return 6

    def __getitem__(self, i):
        return self.make(i)


def test_toys_are_what_their_names_say():
    ring, grid = read("Ring-8", AUTO), read("grid25", AUTO)
    angle = ring.labels * np.pi / 4
    noise = ring.values - 2 * np.stack([np.cos(angle), np.sin(angle)], axis=1)
    assert (ring.values.shape, ring.values.dtype) == ((50_000, 2), np.float32)
    assert noise.std() == pytest.approx(0.2, rel=0.01)
    assert np.unique(grid.values.round()).tolist() == [-2, -1, 0, 1, 2]
    assert (grid.values - grid.values.round()).std() == pytest.approx(0.05, rel=0.01)
    assert len(set(grid.labels)) == 25
    line = read("gaussian").values
    assert (line.mean(), line.std()) == pytest.approx((5, 2), abs=0.03)
    assert (np.floor(read("checkerboard").values).sum(1) % 2).mean() < 1e-3
    for name in ("moons", "spiral"):
        np.testing.assert_array_equal(read(name).values, read(name, AUTO).values)


def test_a_missing_source_gets_the_nearest_name(tmp_path):
    with pytest.raises(InputError, match="did you mean 'spiral'"):
        read("spirl")
    (tmp_path / "points.npy").touch()
    with pytest.raises(InputError, match=r"did you mean .*points\.npy"):
        read(tmp_path / "point.npy")


def test_idx_with_the_labels_beside_it(tmp_path):
    path = tmp_path / "train-images-idx3-ubyte.gz"
    path.write_bytes(gzip.compress(idx(PIXELS)))
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx(CLASSES))
    data = read(path, AUTO)
    np.testing.assert_array_equal(data.values[..., 0], PIXELS)
    np.testing.assert_array_equal(data.labels, CLASSES)
    assert data.describe() == "6 grey images of 8x10"
    assert read(path).labels is None


def test_npz_keys(tmp_path):
    path = tmp_path / "a.npz"
    points = np.asfortranarray(np.arange(12, dtype=">f4").reshape(6, 2))
    np.savez_compressed(path, x_train=PIXELS, y_train=CLASSES, points=points, kind=list("ababab"))
    np.testing.assert_array_equal(read(path, AUTO).labels, CLASSES)
    data = read(path, ReadOptions(npz_key="points", label="kind"))
    np.testing.assert_array_equal(data.values, points)
    assert data.values.dtype.isnative
    assert data.labels.tolist() == list("ababab")
    np.savez(path, a=points, b=points)
    with pytest.raises(InputError, match="a, b; choose one with --npz-key"):
        read(path)


def test_labels_from_a_file(tmp_path):
    options = ReadOptions(label=str(tmp_path / "y.npy"))
    np.save(options.label, CLASSES[:, None].astype(float))
    assert read(PIXELS, options).labels.tolist() == CLASSES.tolist()
    with pytest.raises(InputError, match=r"\(6, 1\) but the data has 5"):
        read(PIXELS[:5], options)
    np.save(options.label, CLASSES / 2)
    with pytest.raises(InputError, match="not all classes"):
        read(PIXELS, options)
    with pytest.raises(InputError, match="comes with no labels"):
        read(PIXELS, AUTO)


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.idx", "a-ubyte.gz"])
@pytest.mark.parametrize("kept", [0, 0.7])
def test_files_cut_short(tmp_path, name, kept):
    np.save(tmp_path / "a.npy", PIXELS)
    np.savez(tmp_path / "a.npz", PIXELS)
    (tmp_path / "a.idx").write_bytes(idx(PIXELS))
    (tmp_path / "a-ubyte.gz").write_bytes(gzip.compress(idx(PIXELS)))
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(InputError, match="cut short"):
        read(tmp_path / name)


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez)])
def test_pickles_are_never_loaded(tmp_path, name, save):
    save(tmp_path / name, np.array([[1], [2, 3]], object))
    with pytest.raises(InputError, match="pickled"):
        read(tmp_path / name)


@pytest.mark.filterwarnings("error")
def test_large_sets_stay_on_disk(tmp_path, monkeypatch):
    hashes = read(PIXELS).row_hashes()
    monkeypatch.setattr(storage, "IN_MEMORY_BYTES", 100)
    monkeypatch.setattr(storage, "CHUNK_VALUES", 200)
    np.save(tmp_path / "a.npy", PIXELS)
    np.save(tmp_path / "b.npy", PIXELS[:, None] / 255)
    np.savez(tmp_path / "c.npz", PIXELS)
    for name in ("a.npy", "b.npy", "c.npz"):
        data = read(tmp_path / name)
        assert isinstance(data.values, np.memmap)
        stored = data.fit_encoding(np.arange(6)).encode(data.values)
        assert stored.data_ptr() == data.values.ctypes.data
        np.testing.assert_array_equal(data.row_hashes(), hashes)
        np.testing.assert_array_equal(data.take(np.array([4, 1]))[..., 0], PIXELS[[4, 1]])


def test_torchvision_sets_come_from_the_cache(tmp_path, monkeypatch):
    def offline(*args, **kwargs):
        raise URLError("no route")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr("torchvision.datasets.mnist.download_and_extract_archive", offline)
    raw = tmp_path / "datasets" / "FashionMNIST" / "raw"
    raw.mkdir(parents=True)
    for split, n in (("train", 6), ("t10k", 2)):
        (raw / f"{split}-images-idx3-ubyte").write_bytes(idx(PIXELS[:n]))
        (raw / f"{split}-labels-idx1-ubyte").write_bytes(idx(CLASSES[:n]))
    data = read("Fashion_MNIST", AUTO)
    np.testing.assert_array_equal(data.values[..., 0], PIXELS)
    np.testing.assert_array_equal(data.labels, CLASSES)
    assert len(read("fashion-mnist-test")) == 2
    with pytest.raises(InputError, match=r"^could not download KMNIST.*no route.*copy$"):
        read("kmnist")


@pytest.mark.parametrize("left", [0, 3, 10, 100])
def test_a_download_that_was_cut_short_is_fetched_again(tmp_path, monkeypatch, left):
    def fetch(url, download_root, filename, md5):
        content = idx(PIXELS if "images" in filename else CLASSES)
        Path(download_root, filename.removesuffix(".gz")).write_bytes(content)

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr("torchvision.datasets.mnist.download_and_extract_archive", fetch)
    read("mnist")
    cached = tmp_path / "datasets/MNIST/raw/train-images-idx3-ubyte"
    cached.write_bytes(idx(PIXELS)[:left])
    np.testing.assert_array_equal(read("mnist").values[..., 0], PIXELS)
    assert cached.read_bytes() == idx(PIXELS)
    assert [path.name for path in (tmp_path / "datasets").iterdir()] == ["MNIST"]


@pytest.mark.parametrize(
    "dataset",
    [
        TensorDataset(torch.from_numpy(PIXELS), torch.from_numpy(CLASSES)),
        Made(lambda i: (Image.fromarray(PIXELS[i]), int(CLASSES[i]))),
        Made(lambda i: [torch.from_numpy(PIXELS[i])[None] / 255, torch.tensor(CLASSES[i])]),
    ],
)
def test_datasets_of_pairs(dataset):
    data = read(dataset, AUTO)
    np.testing.assert_array_equal(data.values[..., 0], PIXELS)
    np.testing.assert_array_equal(data.labels, CLASSES)


@pytest.mark.parametrize("make", [lambda i: [i, 2], lambda i: (np.array([i, 2]),)])
def test_datasets_of_rows(make):
    assert read(Made(make)).values.tolist() == [[i, 2] for i in range(6)]


def test_every_option_is_a_typed_keyword():
    assert list(ReadKeywords.__annotations__) == list(vars(ReadOptions()))


def test_bad_datasets():
    with pytest.raises(InputError, match=r"item 1 .*\(2,\).*item 0 .*\(1,\)"):
        read(Made(lambda i: torch.ones(i + 1)))
    with pytest.raises(InputError, match="type dict"):
        read(Made(lambda i: {"x": i}))
    with pytest.raises(InputError, match=r"its \.dataset"):
        read(DataLoader(Made(float)))


def test_random_transforms_leave_the_global_state_alone():
    def draw(_):
        return np.array([random.random(), np.random.rand(), torch.rand(()).item()])

    def seed(value):
        random.seed(value), np.random.seed(value), torch.manual_seed(value)

    seed(1)
    expected = draw(0)
    seed(1)
    first = read(Made(draw)).values
    np.testing.assert_array_equal(draw(0), expected)
    np.testing.assert_array_equal(read(Made(draw)).values, first)


def test_tables_and_arrays_meet(tmp_path):
    x = np.random.default_rng(0).normal(size=(40, 2, 2))
    data = read(x)
    data.fit_encoding(np.arange(40)).write([x], 40, tmp_path / "x.csv")
    np.testing.assert_allclose(read(tmp_path / "x.csv", like=data).values, x)
    frame = pd.DataFrame(x[:, 0], columns=["a", "b"])
    table = read(frame)
    assert table.kind == "table"
    np.testing.assert_allclose(read(x[:, 1], like=table).values["b"], x[:, 1, 1])
    np.testing.assert_array_equal(read(frame["a"]).values, x[:, 0, 0])
    with pytest.raises(InputError, match="column 'b' has text"):
        read(frame.assign(b="word"), ReadOptions(kind="array"))


@pytest.mark.parametrize(("size", "shape"), [(4, (4, 4)), ("6", (6, 6)), ("4x6", (4, 6))])
def test_size_as_a_number_or_text(size, shape):
    assert read(PIXELS, build(ReadOptions, {"size": size})).values.shape[1:3] == shape


def test_only_what_is_needed_is_imported():
    code = (
        "import sys, gan_ratio.data.options; assert 'numpy' not in sys.modules;"
        "from gan_ratio.data.read import read; read('ring');"
        "assert not {'pandas', 'torchvision'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
