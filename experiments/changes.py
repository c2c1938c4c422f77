"""Known changes to sets of images, and drawn shapes whose divergence is known."""

import io

import numpy as np
from PIL import Image, ImageFilter


def _each(images, change):
    return np.stack([np.asarray(change(Image.fromarray(image))) for image in images])


def blurred(images, radius=1.0):
    return _each(images, lambda image: image.filter(ImageFilter.GaussianBlur(radius)))


def through_jpeg(images, quality=75):
    def change(image):
        image.save(file := io.BytesIO(), "JPEG", quality=quality)
        return Image.open(file)

    return _each(images, change)


def plus(images, added):
    return np.rint(images + added).clip(0, 255).astype(np.uint8)


def noisy(images, sd):
    return plus(images, np.random.default_rng(0).normal(0, sd, images.shape))


def gridded(images, size):
    rows, columns = np.indices(images.shape[1:3])
    grid = size * ((rows % 4 == 0) | (columns % 4 == 0)) - size * 7 / 16
    return plus(images, grid.reshape(*grid.shape, *[1] * (images.ndim - 3)))


def partly(images, share, change):
    """The first `share` of the images changed, and all then shuffled."""
    count = round(share * len(images))
    mixed = np.concatenate([change(images[:count]), images[count:]])
    return np.random.default_rng(0).permutation(mixed)


LATENTS = ("across", "down", "size", "stretch", "red", "green", "blue", "background")


def shapes(z):
    """An ellipse for each row of `LATENTS`, at 32x32. Pictures and latents match one to one."""
    across, down, size, stretch = (z[:, j, None, None] for j in range(4))
    rows, columns = np.indices((32, 32))
    radius = 6 * np.exp(0.15 * size)
    u = (columns - 15.5 - 2.2 * across) / np.exp(0.15 * stretch)
    v = (rows - 15.5 - 2.2 * down) * np.exp(0.15 * stretch)
    inside = np.clip(radius - np.hypot(u, v) + 0.5, 0, 1)[..., None]
    colour = 175 + 75 * np.tanh(z[:, None, None, 4:7] / 2)
    background = 45 + 40 * np.tanh(z[:, None, None, 7:] / 2)
    return np.rint(inside * colour + (1 - inside) * background).astype(np.uint8)


def shape_pair(n, shift=0.0, spread=1.0, seed=0):
    """Pictures of N(0, I) and of N(shift, spread^2), and the KL from the first to the second."""
    shift, spread = (np.broadcast_to(each, len(LATENTS)) for each in (shift, spread))
    z_p, z_q = np.random.default_rng(seed).normal(size=(2, n, len(LATENTS)))
    kl = (np.log(spread) + (1 + shift**2) / (2 * spread**2) - 0.5).sum()
    return shapes(z_p), shapes(shift + spread * z_q), float(kl)
