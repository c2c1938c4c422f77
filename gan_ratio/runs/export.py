"""The generator with its output scaling, as a program that needs only torch."""

import copy
import json
from pathlib import Path

import torch
from torch import Tensor, nn

from gan_ratio.core import files
from gan_ratio.runs.sampler import Sampler


class _Whole(nn.Module):
    def __init__(self, sampler: Sampler) -> None:
        super().__init__()
        self.generator = sampler.generator
        self.finish = sampler.output_layer

    def forward(self, z: Tensor, y: Tensor | None = None) -> Tensor:
        return self.finish(self.generator(z) if y is None else self.generator(z, y))


def export(sampler: Sampler, out: Path) -> Path:
    """`z` (and class codes `y`) of any batch size to samples. `about.json` inside says more."""
    z = sampler.latents(4).cpu() if sampler.latents else torch.zeros(4, sampler.latent_dim)
    example = (z, torch.zeros(4, dtype=torch.long)) if sampler.classes else (z,)
    batch = torch.export.Dim("batch")
    whole = copy.deepcopy(_Whole(sampler)).cpu().eval()
    whole.to(memory_format=torch.contiguous_format)  # the archive mistakes channels-last for views
    program = torch.export.export(whole, example, dynamic_shapes=[{0: batch}] * len(example))
    about = {
        "latent_shape": list(z.shape[1:]),
        "classes": sampler.classes and sampler.classes.names,
    }
    with files.replacing(out) as draft, draft.open("wb") as file:
        torch.export.save(program, file, extra_files={"about.json": json.dumps(about)})
    return out
