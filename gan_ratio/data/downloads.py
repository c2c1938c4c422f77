"""torchvision's small image sets, by name."""

import tarfile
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


def download(name: str) -> tuple[np.ndarray, np.ndarray]:
    """Images and labels of the training split, or of the test split if the name ends in 'test'."""
    import torchvision

    title, train = SETS[name.removesuffix("test")], not name.endswith("test")
    build = getattr(torchvision.datasets, title)
    cache = Path(torch.hub.get_dir()).parent / "datasets"
    try:
        if title in ("SVHN", "STL10"):
            dataset = build(cache, split="train" if train else "test", download=True)
            return dataset.data.transpose(0, 2, 3, 1), dataset.labels
        dataset = build(cache, train=train, download=True)
    except (RuntimeError, OSError, EOFError, HTTPException, tarfile.TarError) as error:
        cause = " ".join(str(error).strip().splitlines()[-1:])
        raise InputError(
            f"could not download {title} to {cache} ({cause}); "
            "check the connection, or give the path of a copy"
        ) from error
    labels = np.asarray(dataset.targets)
    return np.asarray(dataset.data), labels[:, 0] if title == "QMNIST" else labels
