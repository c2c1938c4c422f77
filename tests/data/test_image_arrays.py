import io

import numpy as np
import pytest
import torch
from PIL import Image

from gan_ratio.core.errors import InputError
from gan_ratio.data.options import ReadOptions
from gan_ratio.data.read import read, restore_encoding

RGBA = np.random.default_rng(0).integers(0, 256, (20, 8, 12, 4), np.uint8)
RGB = np.ascontiguousarray(RGBA[..., :3])
FIRST = RGB.transpose(0, 3, 1, 2)


def fitted(values, **options):
    """The data and its encoding, after the trip through a checkpoint."""
    data, file = read(values, ReadOptions(**options)), io.BytesIO()
    torch.save(data.fit_encoding(np.arange(len(data))).state(), file)
    file.seek(0)
    return data, restore_encoding(data.kind, torch.load(file, weights_only=True))


@pytest.mark.parametrize(
    "source",
    [
        RGB,
        FIRST,
        RGB[..., 0],
        RGB[..., :1],
        RGB[..., 0] / 255,
        (FIRST / 255).astype(np.float32),
        (FIRST[:, :1] / 127.5 - 1).astype(np.float16),
        RGB.astype(np.int64),
        RGB.astype(np.float32),
        np.concatenate([RGB, np.full_like(RGB[..., :1], 255)], axis=3),
    ],
)
def test_samples_come_back_in_the_same_form(source):
    data, encoding = fitted(source)
    count = data.values.shape[3]
    np.testing.assert_array_equal(data.values, RGB[..., :count], strict=True)
    x = encoding.to_network(encoding.encode(data.values))
    assert x.shape[1:] == encoding.shape == (count, 8, 12)
    assert x.is_contiguous(memory_format=torch.channels_last)
    np.testing.assert_allclose(x, FIRST[:, :count] / 127.5 - 1, atol=1e-6)
    np.testing.assert_allclose(encoding.present(encoding.decode(x)), source, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "source", [FIRST / 50 - 2, FIRST * 1e-9, RGB[..., 0] / 256, RGB.astype(int) % 9]
)
def test_doubtful_arrays_stay_numbers_and_say_so(source):
    data = read(source)
    assert data.kind == "array"
    assert "--kind image" in data.notes[0]


def test_options_settle_what_is_ambiguous():
    assert read(RGB, ReadOptions(kind="array")).kind == "array"
    bright = read(np.full((2, 8, 8), 0.5), ReadOptions(value_range="signed"))
    assert np.unique(bright.values).tolist() == [191]
    tiny = RGB[:, :3, :5]
    with pytest.raises(InputError, match="--channel-axis"):
        read(tiny, ReadOptions(kind="image"))
    np.testing.assert_array_equal(read(tiny, ReadOptions(channel_axis="last")).values, tiny)
    square = RGB[:, :4, :4]
    for array in (square, square.transpose(0, 3, 1, 2)):
        np.testing.assert_array_equal(read(array, ReadOptions(kind="image")).values, square)
    with pytest.raises(InputError, match="not a set of images"):
        read(np.ones((5, 2)), ReadOptions(kind="image"))


@pytest.mark.parametrize("real", [RGB, FIRST / 255, FIRST / 127.5 - 1])
def test_fakes_that_overshoot_are_rounded_as_generated_images_are(real):
    _, encoding = fitted(real)
    x = torch.rand(20, 3, 8, 12, generator=torch.Generator().manual_seed(0)) * 2.2 - 1.1
    expected = encoding.decode(x)
    assert (expected == 255).mean() > 0.03
    for fake in (x, (x + 1) / 2, (x + 1) * 127.5):
        np.testing.assert_array_equal(read(fake, like=encoding).values, expected)


def test_an_ambiguous_range_is_refused():
    for fake in (FIRST / 1000 - 0.12, FIRST / 50 - 2):
        with pytest.raises(InputError, match="ambiguous"):
            read(fake, like=read(RGB))
    with pytest.raises(InputError, match="ambiguous"):
        read(RGB, like=read(RGB / 100 - 1.2))


def test_one_image_takes_the_range_of_the_first_data():
    _, encoding = fitted(FIRST / 127.5 - 1)
    bright = FIRST[0] // 2 + 128
    one = read(bright / 127.5 - 1, like=encoding)
    np.testing.assert_array_equal(one.values, bright.transpose(1, 2, 0)[None])


def test_dull_fakes_keep_the_range_of_the_first_data():
    dull = FIRST // 2 + 100
    fakes = read(dull / 127.5 - 1, like=read(FIRST / 127.5 - 1))
    np.testing.assert_array_equal(fakes.values, dull.transpose(0, 2, 3, 1))


def test_arrays_are_resized_only_as_the_first_was():
    data, encoding = fitted(RGB, size="4x6")
    np.testing.assert_array_equal(read(FIRST / 255, like=encoding).values, data.values)
    for other in (RGB[:, :7], RGB[..., 0]):
        with pytest.raises(InputError, match=r"\(20, [78], 12.*\(4, 6, 3\)"):
            read(other, like=encoding)


def test_transparency_is_reversible_and_hides_no_colour():
    before = RGBA.copy()
    data, encoding = fitted(RGBA)
    np.testing.assert_array_equal(RGBA, before)
    hidden = RGBA[..., 3] == 0
    assert RGBA[hidden].any()
    assert not data.values[hidden].any()
    np.testing.assert_array_equal(data.values[~hidden], RGBA[~hidden])
    x = encoding.to_network(encoding.encode(data.values))
    np.testing.assert_array_equal(encoding.decode(x), data.values)
    faint = np.uint8([[[[255, 100, 0, 51]]]])
    assert encoding.features(faint).ravel().tolist() == [51, 20, 0, 51]
    program = torch.export.export(encoding.output_layer(), (x,)).module()
    np.testing.assert_array_equal(program(x), data.values)
    x[:, 3] = -1.2
    assert not encoding.decode(x).any()


@pytest.mark.parametrize("pixels", [RGB, RGB[..., 0]])
def test_writing(tmp_path, pixels):
    data, encoding = fitted(pixels / 255)
    for name in ("a.npy", "a.png", "folder"):
        encoding.write(iter([data.values[:3], data.values[3:]]), 20, tmp_path / name)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), pixels, strict=True)
    np.testing.assert_array_equal(read(tmp_path / "folder").values, data.values)
    with Image.open(tmp_path / "a.png") as sheet:
        assert sheet.size == (5 * 14 + 2, 4 * 10 + 2)
        np.testing.assert_array_equal(np.asarray(sheet)[12:20, 30:42], pixels[7])
    with pytest.raises(InputError, match=r"cannot be saved as \.csv"):
        encoding.write([], 20, tmp_path / "a.csv")
    with pytest.raises(InputError, match="a grid holds"):
        encoding.write([], 10**7, tmp_path / "b.png")
