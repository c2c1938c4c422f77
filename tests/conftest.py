import os

# Tests run two at a time, and threads that spin against each other are far slower than one.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import shutil
from collections import defaultdict

import numpy as np
import pytest
import pytorch_lightning as pl
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch import nn

from gan_ratio import train
from gan_ratio.cli.main import main
from gan_ratio.measure import encoders
from gan_ratio.runs import pulling

encoders.DEFAULTS = ()  # nothing is downloaded, unless a test names an encoder
pulling.DEFAULT = "none"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def trainer():
    def make(steps=-1, *callbacks, logger=False, package=pl, **arguments):
        return package.Trainer(
            max_steps=steps,
            callbacks=list(callbacks),
            logger=logger,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            **{"accelerator": "cpu"} | arguments,
        )

    return make


@pytest.fixture
def mlp():
    return lambda a, b: nn.Sequential(nn.Linear(a, 16), nn.LeakyReLU(0.2), nn.Linear(16, b))


@pytest.fixture(scope="session")
def events():
    """What TensorBoard would show of a folder: {kind: {tag: [(step, value)]}}."""

    def read(folder):
        everything = dict.fromkeys(("scalars", "histograms", "images", "tensors"), 0)
        log = EventAccumulator(str(folder), everything).Reload()
        found = defaultdict(dict)
        for kind in everything:
            for tag in log.Tags()[kind]:
                points = getattr(log, kind.title())(tag)
                found[kind][tag] = [
                    (point.step, getattr(point, "value", point)) for point in points
                ]
        return found

    return read


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process: (exit code, stdout, stderr)."""

    def run(*words):
        return (main([str(word) for word in words]), *capsys.readouterr())

    return run


def two_blobs(n):
    rng = np.random.default_rng(1)
    centres = np.array([[1000.0, -5.0], [3000.0, 5.0]])
    return centres[rng.integers(2, size=n)] + rng.normal(size=(n, 2)) * [100, 0.5]


@pytest.fixture(scope="session")
def blobs():
    return two_blobs(2000)


@pytest.fixture(scope="session")
def _trained(tmp_path_factory, blobs):
    return train(blobs, tmp_path_factory.mktemp("shared") / "run", steps=150, quiet=True).path


@pytest.fixture
def blob_run(_trained, tmp_path):
    """A copy of one short run with default settings."""
    return shutil.copytree(_trained, tmp_path / "run")
