import shutil
import sys
import zipfile

import numpy as np
import pytest
import torch
from PIL import Image

from gan_ratio.core.errors import InputError
from gan_ratio.data import storage
from gan_ratio.data.images import decoding, sizes
from gan_ratio.data.options import ReadOptions
from gan_ratio.data.read import read

RGB = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8)
GREY = np.ascontiguousarray(RGB[..., 0])


@pytest.fixture
def save(tmp_path):
    def save(name, image=RGB, **options):
        path = tmp_path / "set" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)
        return path

    return save


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "set"


def turned(pixels):
    """The picture as a phone held on its side stores it, and the tag that says so."""
    exif = Image.Exif()
    exif[0x0112] = 6
    return Image.fromarray(np.rot90(pixels)), exif


@pytest.mark.parametrize("size", [None, 8])
def test_lossless_forms_of_a_grey_picture_are_the_same(save, folder, size):
    grey = Image.fromarray(GREY)
    for mode in ("L", "P", "LA", "RGB", "RGBA"):
        save(f"{mode}.png", grey.convert(mode))
    save("deep.PNG", GREY.astype(np.uint16) * 257)
    save("deep.tif", GREY.astype(">u2") * 256)
    save("float.tiff", GREY / np.float32(255))
    save("cmyk.TIFF", grey.convert("RGB").convert("CMYK"))
    save("a.bmp", grey)
    save("a.webp", grey, lossless=True)
    image, exif = turned(GREY)
    for suffix in ("png", "tif", "webp"):
        save(f"turned.{suffix}", image, exif=exif, lossless=True)
    data = read(folder, ReadOptions(size=size))
    assert len(data) == 14
    assert len(set(data.row_hashes())) == 1
    if size is None:
        assert data.notes == ()
        np.testing.assert_array_equal(data.values[0], GREY[..., None])


def test_grey_joins_colour_and_opaque_alpha_is_dropped(save, folder):
    save("a.png", GREY)
    save("b.png", Image.fromarray(RGB).convert("RGBA"))
    np.testing.assert_array_equal(read(folder).values, [np.dstack([GREY] * 3), RGB])


@pytest.mark.parametrize("suffix", ["jpg", "heic"])
def test_photos_from_a_phone_are_upright(save, folder, suffix):
    if suffix == "heic":
        pytest.importorskip("pillow_heif").register_heif_opener()
    photo = np.zeros((32, 64, 3), np.uint8)
    photo[:16, :, 0] = 255
    image, exif = turned(photo)
    save(f"a.{suffix.upper()}", image, exif=exif.tobytes(), quality=95)
    assert np.abs(read(folder).values[0] - photo.astype(int)).mean() < 5


def test_heic_without_the_extra(save, folder, monkeypatch):
    save("a.heic", format="PNG")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(InputError, match=r"a\.heic.*pillow-heif"):
        read(folder)


@pytest.mark.parametrize("size", [None, 6])
def test_hidden_colour_never_shows(save, folder, size):
    for name, hidden in (("a.png", (255, 0, 0, 0)), ("b.png", (0, 255, 0, 0))):
        pixels = np.full((16, 16, 4), hidden, np.uint8)
        pixels[3:11, 3:11] = (0, 0, 255, 255)
        save(name, pixels)
    palette = Image.fromarray(pixels[..., 2] // 255).convert("P")
    palette.putpalette([9, 9, 9, 0, 0, 255])
    save("c.png", palette, transparency=0)
    data = read(folder, ReadOptions(size=size))
    assert len(set(data.row_hashes())) == 1
    assert data.values.max(axis=(0, 1, 2)).tolist() == [0, 0, 255, 255]


def test_other_shapes_are_cropped_not_squashed(save, folder):
    wide = np.full((8, 24), 255, np.uint8)
    wide[:, 8:16] = GREY[:8, :8]
    save("wide.png", wide)
    save("tall.png", wide.T)
    data = read(folder, ReadOptions(size=8))
    np.testing.assert_array_equal(data.values[..., 0], [GREY[:8, :8].T, GREY[:8, :8]])
    assert "2 cropped" in data.notes[0]


@pytest.mark.parametrize(
    ("own", "given", "chosen"),
    [
        (False, [(28, 28)], (28, 28)),
        (False, [(45, 61)], (45, 61)),
        (False, [(512, 512)], (32, 32)),
        (False, [(300, 400), (600, 800), (400, 300)], (28, 36)),
        (False, [(15, 15), (17, 17)], (16, 16)),
        (True, [(510, 512)], (510, 512)),
    ],
)
def test_the_default_size(monkeypatch, own, given, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert sizes.default_size(given, own) == chosen


@pytest.mark.parametrize("zipped", [False, True])
def test_nested_folders_with_clutter_and_classes(save, folder, tmp_path, zipped):
    save("pets/dog/old/1.png", RGB[::-1])
    save("pets/cat/2.png")
    (folder / "__MACOSX").mkdir()
    for name in (".DS_Store", "Thumbs.db", "__MACOSX/2.png", "pets/._2.png", "pets/notes.txt"):
        (folder / name).write_text("not a picture")
    source = shutil.make_archive(tmp_path / "set", "zip", folder) if zipped else folder
    data = read(source, ReadOptions(label="folder"))
    assert data.names == ["pets/cat/2.png", "pets/dog/old/1.png"]
    assert data.labels.tolist() == ["cat", "dog"]
    assert data.notes == ("Passed over other files: 1 .txt.",)
    np.testing.assert_array_equal(data.values, [RGB, RGB[::-1]])


def test_unreadable_images_are_named(save, folder):
    cut = save("a/cut.png")
    cut.write_bytes(cut.read_bytes()[:300])
    save("b/empty.jpg").write_bytes(b"")
    save("c/good.png")
    with pytest.raises(InputError, match=r"2 of 3.*cut\.png.*empty\.jpg.*--skip-unreadable"):
        read(folder)
    data = read(folder, ReadOptions(skip_unreadable=True, label="auto"))
    assert (data.names, data.labels.tolist()) == (["c/good.png"], ["c"])
    np.testing.assert_array_equal(data.values, [RGB])
    assert "cut.png" in data.notes[0]
    assert "empty.jpg" in data.notes[0]


def test_files_are_read_to_match(save, folder):
    path = save("a.png", GREY)
    data = read(folder, ReadOptions(size="6x9"))
    np.testing.assert_array_equal(read(path, like=data).values, data.values)
    np.testing.assert_array_equal(read(np.dstack([GREY] * 3), like=data).values, data.values)
    colour = read(save("b.png"), like=data)
    assert colour.values.shape == (1, 6, 9, 1)
    assert "Converted RGB images to grey" in colour.notes[-1]
    with pytest.raises(InputError, match=r"these are images.*\(2,\)"):
        read(folder, like=read("ring"))


def test_limits_and_empty_sources(save, folder, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="holds no images"):
        read(tmp_path)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(save("a.png"), "a.png")
    with pytest.raises(InputError, match="in no class's subfolder"):
        read(folder, ReadOptions(label="folder"))
    for size in (2000, "big"):
        with pytest.raises(InputError, match="size"):
            read(folder, ReadOptions(size=size))
    monkeypatch.setattr(decoding, "MAX_PIXELS", 100)
    with pytest.raises(InputError, match=r"a\.png \(more than the limit of 100 pixels"):
        read(folder)
    monkeypatch.setattr(storage, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(InputError, match="unpacks to"):
        read(tmp_path / "a.zip")
