"""Train GANs, and watch log p/q and the divergence between the data p and the generator q."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gan_ratio.core.errors import InputError as InputError
    from gan_ratio.core.errors import TrainingError as TrainingError
    from gan_ratio.demo.uniform_vs_gaussian import UniformVsGaussian as UniformVsGaussian
    from gan_ratio.gan.module import GAN as GAN
    from gan_ratio.gan.objectives import Objective as Objective
    from gan_ratio.gan.pull import FeaturePull as FeaturePull
    from gan_ratio.gan.step import Step as Step
    from gan_ratio.gan.terms import Term as Term
    from gan_ratio.measure.probe import Probe as Probe
    from gan_ratio.monitor.monitor import RatioMonitor as RatioMonitor
    from gan_ratio.ratio.estimate import Estimate as Estimate
    from gan_ratio.ratio.frechet import frechet_distance as frechet_distance
    from gan_ratio.ratio.measure import Comparison as Comparison
    from gan_ratio.report.compare import compare as compare
    from gan_ratio.runs.run import Run as Run
    from gan_ratio.runs.run import load as load
    from gan_ratio.runs.train import train as train

__version__ = "0.2.0.dev0"

# Imported on first use, since torch takes seconds and `--help` needs none of it.
_HOMES = {
    "Comparison": "ratio.measure",
    "Estimate": "ratio.estimate",
    "FeaturePull": "gan.pull",
    "GAN": "gan.module",
    "InputError": "core.errors",
    "Objective": "gan.objectives",
    "Probe": "measure.probe",
    "RatioMonitor": "monitor.monitor",
    "Run": "runs.run",
    "Step": "gan.step",
    "Term": "gan.terms",
    "TrainingError": "core.errors",
    "UniformVsGaussian": "demo.uniform_vs_gaussian",
    "compare": "report.compare",
    "frechet_distance": "ratio.frechet",
    "load": "runs.run",
    "train": "runs.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gan_ratio' has no attribute {name!r}")
    return getattr(import_module(f"gan_ratio.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
