"""torchvision's small image sets, by name."""

import shutil
import tarfile
import tempfile
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

import numpy as np
import torch

from gan_ratio.core.errors import InputError

SETS = {
    "mnist": "MNIST",
    "fashionmnist": "FashionMNIST",
    "kmnist": "KMNIST",
    "qmnist": "QMNIST",
    "usps": "USPS",
    "cifar10": "CIFAR10",
    "cifar100": "CIFAR100",
    "svhn": "SVHN",
    "stl10": "STL10",
}
NAMES = [*SETS, *(f"{name}test" for name in SETS)]
_FAILURES = (
    RuntimeError,
    OSError,
    EOFError,
    ValueError,
    AssertionError,
    HTTPException,
    tarfile.TarError,
)


def download(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Images and labels of the training split, or of the test split if the name ends in 'test'."""
    title, train = SETS[name.removesuffix("test")], not name.endswith("test")
    cache = Path(torch.hub.get_dir()).parent / "datasets"
    with suppress(*_FAILURES):
        return _load(title, train, cache)
    # torchvision trusts some files for being there, so one that was cut short would fail for ever.
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as fresh:
            loaded = _load(title, train, Path(fresh))
            shutil.copytree(fresh, cache, copy_function=shutil.move, dirs_exist_ok=True)
        return loaded
    except _FAILURES as error:
        cause = " ".join(str(error).strip().splitlines()[-1:])
        raise InputError(
            f"could not download {title} to {cache} ({cause}); "
            "check the connection, or give the path of a copy"
        ) from error


def _load(title: str, train: bool, root: Path) -> tuple[np.ndarray, np.ndarray]:
    import torchvision

    build = getattr(torchvision.datasets, title)
    if title in ("SVHN", "STL10"):
        dataset = build(root, split="train" if train else "test", download=True)
        return dataset.data.transpose(0, 2, 3, 1), dataset.labels
    dataset = build(root, train=train, download=True)
    labels = np.asarray(dataset.targets)
    return np.asarray(dataset.data), labels[:, 0] if title == "QMNIST" else labels
