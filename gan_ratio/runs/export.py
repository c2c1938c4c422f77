"""The generator with its scalings, as a program for torch alone or for any ONNX runtime."""

import contextlib
import copy
import io
import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gan_ratio.core import files
from gan_ratio.core.errors import InputError
from gan_ratio.core.randomness import seeded
from gan_ratio.runs.sampler import Sampler

SUFFIXES = (".pt2", ".onnx")


class _Whole(nn.Module):
    def __init__(self, sampler: Sampler) -> None:
        super().__init__()
        given = sampler.record.given_encoding
        self.prepare = given.input_layer() if given else nn.Identity()
        self.generator, self.finish = sampler.generator, sampler.output_layer

    def forward(self, z: Tensor, y: Tensor | None = None) -> Tensor:
        return self.finish(self.generator(z) if y is None else self.generator(z, self.prepare(y)))


def check_suffix(out: Path) -> None:
    if out.suffix.lower() not in SUFFIXES:
        raise InputError(
            f"cannot export as {out.name}; end the name in .pt2 for torch, or in .onnx for ONNX"
        )
    if out.suffix.lower() == ".onnx" and not all(map(find_spec, ("onnxscript", "onnxruntime"))):
        raise InputError('ONNX needs the onnx extra: pip install ".[onnx]" in a clone')


def export(sampler: Sampler, out: Path) -> None:
    """`z`, and any class codes or condition, of any batch size to samples."""
    record = sampler.record
    inputs = {"z": sampler.draw_latents(4)}
    if record.classes:
        inputs["y"] = torch.zeros(4, dtype=torch.long)
    elif given := record.given_encoding:
        inputs["given"] = torch.tensor(given.decode(torch.zeros(4, *given.shape)))
    whole = copy.deepcopy(_Whole(sampler)).cpu().eval().requires_grad_(False)
    whole.to(memory_format=torch.contiguous_format)  # the archive mistakes channels-last for views
    shapes = [{0: torch.export.Dim("batch")}] * len(inputs)
    program = torch.export.export(whole, tuple(inputs.values()), dynamic_shapes=shapes)
    classes = record.classes and record.classes.names
    about = json.dumps({"latent_shape": list(inputs["z"].shape[1:]), "classes": classes})
    if out.suffix.lower() == ".onnx":
        files.write(out, _as_onnx(program, inputs, about))
        return
    buffer = io.BytesIO()  # torch's own writer aborts the process on a full disk
    torch.export.save(program, buffer, extra_files={"about.json": about})
    files.write(out, buffer.getvalue())


def _count_below(knots: Tensor, x: Tensor) -> Tensor:
    """`searchsorted`, which ONNX lacks."""
    return (knots[..., None, :] < x[..., None]).sum(-1)


def _as_onnx(program: Any, inputs: dict[str, Tensor], about: str) -> bytes:
    """Run once beside torch, so that no file is written that gives other samples or none."""
    import onnxruntime

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            program = program.run_decompositions({torch.ops.aten.searchsorted.Tensor: _count_below})
            names = {"input_names": list(inputs), "output_names": ["samples"]}
            converted: Any = torch.onnx.export(program, dynamo=True, verbose=False, **names)  # type: ignore[arg-type]
        converted.model.metadata_props["about.json"] = about
        content: bytes = converted.model_proto.SerializeToString()
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        feed = {each.name: inputs[each.name].numpy() for each in session.get_inputs()}
        theirs = session.run(None, feed)[0].astype(float)
    except Exception as error:  # the converter and the runtime each have errors of their own
        cause = str(error.__cause__ or error).strip().partition("\n")[0][:200]
        raise InputError(f"ONNX cannot hold this generator ({cause}); export it as .pt2") from error
    with seeded(0):
        ours, again = (program.module()(*inputs.values()).numpy() for _ in range(2))
    # Whole numbers may be rounded the other way, and a generator with noise of its own differs.
    tolerance = 0.02 * np.abs(ours - ours.mean(0)).max(0) + (ours.dtype.kind != "f") + 1e-4
    if np.array_equal(ours, again) and not np.allclose(theirs, ours, 1e-3, tolerance.max()):
        raise InputError("ONNX gives other samples than this generator does; export it as .pt2")
    return content
