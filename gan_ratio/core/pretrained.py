"""Frozen image networks from timm, whose weights download once."""

import logging
import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gan_ratio.core.errors import InputError
from gan_ratio.core.randomness import seeded

_WEIGHTS = "model.safetensors"
_PATIENCE = 5  # seconds to wait for the hub's first answer
# In these, each BatchNorm directly follows its convolution.
_PLAIN_ORDER = ("mobilenet", "efficientnet", "resnet18")

# Leaving out a classifier is what is asked of timm here, and it would warn of that.
logging.getLogger("timm.models._builder").addFilter(
    lambda record: not record.getMessage().startswith("Unexpected keys")
)


class Unavailable(InputError):
    """The weights are not cached, and cannot be downloaded now."""


class Backbone(nn.Module):
    """Maps RGB images (N, 3, H, W) in [0, 1] to a list of (N, C, h, w) maps, one for each stage.

    It stays in evaluation mode. Gradients reach its input, and never its weights.
    """

    mean: Tensor
    sd: Tensor

    def __init__(self, network: Any) -> None:
        super().__init__()
        settings = network.pretrained_cfg
        self.network = network.eval().requires_grad_(False)
        self.architecture: str = settings["architecture"]
        if self.architecture.startswith(_PLAIN_ORDER):
            _fold_norms(network)
        self.channels: list[int] = network.feature_info.channels()
        self.only_size = settings["input_size"][1:] if settings.get("fixed_input_size") else None
        self.register_buffer("mean", torch.tensor(settings["mean"]).view(-1, 1, 1))
        self.register_buffer("sd", torch.tensor(settings["std"]).view(-1, 1, 1))

    def train(self, mode: bool = True) -> Self:
        """BatchNorm keeps its pretrained statistics, whatever the mode of the module around it."""
        return super().train(False)

    def forward(self, x: Tensor) -> list[Tensor]:
        """The stages' maps, finest first."""
        if self.only_size:
            x = F.interpolate(x, tuple(self.only_size), mode="bilinear")
        maps = self.network((x - self.mean) / self.sd)
        channels_last = getattr(self.network, "output_fmt", None) == "NHWC"
        return [each.permute(0, 3, 1, 2) if channels_last else each for each in maps]

    def state(self) -> dict[str, Any]:
        """Primitives and tensors, from which `from_state` needs no download."""
        weights = {name: w.cpu() for name, w in self.state_dict().items()}
        return {"architecture": self.architecture, "weights": weights}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The backbone, with all of its stages, whose `state()` this is."""
        import timm

        if not timm.is_model(state["architecture"]):
            raise InputError(f"timm has no model {state['architecture']!r}; upgrade timm")
        with seeded(0):
            backbone = cls(timm.create_model(state["architecture"], features_only=True))
        backbone.load_state_dict(state["weights"])
        return backbone


def _fold_norms(network: nn.Module) -> None:
    """Fold each BatchNorm into its convolution, which saves a third of the time."""
    for block in list(network.modules()):
        for (first, conv), (second, norm) in pairwise(list(block.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(block, first, nn.utils.fuse_conv_bn_eval(conv, norm))
                setattr(block, second, getattr(norm, "act", nn.Identity()))


def load_backbone(source: str | os.PathLike, stages: Sequence[int] | None = None) -> Backbone:
    """A timm model by its name, or from a folder that holds its config.json and weights.

    `stages` are timm's `out_indices`; in most convolutional networks 0 is the stem.
    Raises `Unavailable` if the weights are neither cached nor in reach.
    """
    import timm  # slow to import

    folder, name = Path(source).expanduser(), str(source).removeprefix("timm/")
    if (folder / "config.json").is_file():
        name, overlay = f"local-dir:{folder}", None
    else:
        overlay = {"file": _weights_of(name)}
    chosen: dict[str, Any] = {} if stages is None else {"out_indices": tuple(stages)}
    try:
        with seeded(0):  # building a network draws the weights that are then replaced
            network = timm.create_model(
                name, pretrained=True, pretrained_cfg_overlay=overlay, features_only=True, **chosen
            )
    except Exception as error:  # a damaged file fails in whichever library reads it
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"cannot load the encoder {source}: {cause}; give a timm model with its weights"
        ) from error
    return Backbone(network)


def _weights_of(name: str) -> str:
    """The path of the weights in the hub's cache. A cached copy costs no request."""
    import huggingface_hub as hub
    import timm

    if name not in timm.list_pretrained() and name not in timm.list_models(pretrained=False):
        raise InputError(
            f"no encoder is named {name!r}; give a timm name such as resnet18, a folder with a "
            "timm model's config.json and weights, or none"
        )
    repository = getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None)
    if not repository:
        raise InputError(f"timm has no pretrained weights for {name}; choose another encoder")
    if isinstance(cached := hub.try_to_load_from_cache(repository, _WEIGHTS), str):
        return cached
    try:
        # One short try first, since the download itself goes on retrying when there is no network.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, _WEIGHTS), timeout=_PATIENCE)
        return hub.hf_hub_download(repository, _WEIGHTS)
    except Exception as error:  # the hub's versions use different HTTP clients, with their errors
        raise Unavailable(
            f"the weights of {name} are not cached and could not be downloaded; try again when "
            "online, or give a folder that holds them"
        ) from error
