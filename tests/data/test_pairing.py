import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from gan_ratio.core.errors import InputError
from gan_ratio.data.options import ReadOptions
from gan_ratio.data.pairing import paired, read_given
from gan_ratio.data.read import read, read_again


def folder(path, shades, side=8):
    path.mkdir(parents=True, exist_ok=True)
    for name, shade in shades.items():
        Image.new("L", (side, side), shade).save(path / name)
    return path


def test_folders_pair_by_name_and_a_condition_keeps_its_size(tmp_path):
    data = read(folder(tmp_path / "x", {"a.png": 20, "a.q.png": 40}))
    given = read_given(folder(tmp_path / "c", {"a.tif": 21, "a.q.png": 41}, side=70))
    assert paired(data, given).values[:, 69, 69, 0].tolist() == [21, 41]
    other = read_given(folder(tmp_path / "d", {"a.png": 21, "b.png": 41}))
    with pytest.raises(InputError, match=r"the data \(a\.q\).*--given \(b\)"):
        paired(data, other)


def test_arrays_pair_by_position(rng):
    pictures, small = rng.integers(256, size=(5, 28, 28), dtype="u1"), np.ones((5, 7, 7), "u1")
    assert paired(read(pictures), read_given(small)).kind == "image"
    assert paired(read(np.arange(5.0)), read_given(small)).kind == "array"
    assert read_given(pd.DataFrame({"c": [1.0, 2.0]})).kind == "array"
    with pytest.raises(InputError, match="5 items but --given has 4"):
        paired(read(pictures), read_given(small[:4]))


@pytest.mark.parametrize("shape", [(200, 3), (4, 8, 8, 4)])
def test_the_input_layer_encodes(rng, shape):
    x = (
        rng.standard_cauchy(shape) ** 3
        if len(shape) == 2
        else rng.integers(256, size=shape, dtype="u1")
    )
    data = read(x)
    encoding = data.fit_encoding(np.arange(len(x)))
    expected = encoding.to_network(encoding.encode(data.values, jitter=False))
    torch.testing.assert_close(encoding.input_layer()(torch.tensor(data.values)), expected)


def test_ids_from_a_file_group_an_array(tmp_path):
    np.save(tmp_path / "ids.npy", ["ann", "bob", "ann"])
    groups = read(np.arange(3.0), ReadOptions(group=str(tmp_path / "ids.npy"))).groups
    assert groups[0] == groups[2] != groups[1]


def test_a_run_reads_its_images_again_at_its_own_size(tmp_path):
    path = folder(tmp_path, {"a.png": 20, "b.png": 40}, side=100)
    for size in (48, 100):
        encoding = read(path, ReadOptions(size=size)).fit_encoding(np.arange(2))
        assert read_again(path, ReadOptions(), encoding).values.shape == (2, size, size, 1)
    (original,) = read(path).subset(np.array([1])).originals()
    np.testing.assert_array_equal(original, np.full((100, 100, 1), 40))


@pytest.mark.parametrize("marks", [[".gan_ratio.lock"], ["checkpoint.pt", "held_out.json"]])
def test_runs_and_samples_among_the_images_are_not_data(tmp_path, marks):
    path = folder(tmp_path / "set", {"a.png": 20, "b.png": 40})
    data = read(path)
    folder(path / "runs/1/pictures", {"c.png": 60})
    for mark in marks:
        (path / "runs/1" / mark).touch()
    for out in ("grid.png", "more"):
        data.fit_encoding(np.arange(2)).write([data.values], 2, path / out)
    for source in (path, shutil.make_archive(tmp_path / "set", "zip", path)):
        assert read(source).names == ["a.png", "b.png"]
    assert len(read(path / "more")) == 2


def test_a_run_given_as_data_is_named_as_one(tmp_path):
    for name in ("checkpoint.pt", "held_out.json"):
        (tmp_path / name).touch()
    with pytest.raises(InputError, match="is a run, not data"):
        read(tmp_path)
