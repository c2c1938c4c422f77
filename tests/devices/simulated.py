"""A device that is as strict as CUDA and MPS together, with real CPU numbers inside.

It refuses `.numpy()`, and notes mixed devices, float64 and any kernel that either backend lacks.
"""

import traceback
from functools import partial

import torch
from pytorch_lightning.accelerators import CPUAccelerator
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch.utils import _pytree as tree
from torch.utils import backend_registration as registration
from torch.utils._python_dispatch import return_and_correct_aliasing

from gan_ratio.core import devices
from gan_ratio.runs import hardware

NAME, aten = "sim", torch.ops.aten
FAULTS = set()
_COPIES = (aten.copy_, aten._to_copy, aten._copy_from)
_MADE_FROM_NOTHING = (
    *(aten.empty.memory_format, aten.empty_strided.default, aten._copy_from.default),
    *(aten.arange.default, aten.arange.start, aten.arange.start_step, aten.eye.default, aten.eye.m),
    *(aten.linspace.default, aten.randperm.default),
)
_INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)


class Backend(registration._DummyBackendModule):
    """Its random stream is the CPU's."""

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)

    def manual_seed(self, seed):
        torch.default_generator.manual_seed(seed)

    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    is_mps = True  # so that what is done for a Mac's sake is done here too

    def __new__(cls, inner):
        if inner.dtype == torch.float64:
            _fault("the device has no float64")
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset()}
        self = cls._make_wrapper_subclass(
            cls, inner.shape, dtype=inner.dtype, device=f"{NAME}:0", **layout
        )
        self.numbers = inner
        return self

    def __repr__(self):
        return f"OnDevice({self.numbers})"

    def __reduce_ex__(self, protocol):  # as `map_location="cpu"` would load it
        return self.numbers.detach().__reduce_ex__(protocol)

    def __deepcopy__(self, memo):
        copy = self.detach().clone()
        is_weight = isinstance(self, torch.nn.Parameter)
        return torch.nn.Parameter(copy, self.requires_grad) if is_weight else copy

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, force=False):
        if not force:
            raise TypeError("can't convert a device tensor to numpy; use Tensor.cpu() first")
        return self.detach().cpu().numpy()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return run(operation, *args, **kwargs or {})


def run(operation, *args, **kwargs):
    flat, shape = tree.tree_flatten((args, kwargs))
    _check(operation.overloadpacket, args, [x for x in flat if torch.is_tensor(x)])
    target = kwargs.get("device")
    outers = {id(x.numbers): x for x in flat if isinstance(x, OnDevice)}
    inner_args, inner_kwargs = tree.tree_unflatten([getattr(x, "numbers", x) for x in flat], shape)
    if target is not None:
        inner_kwargs["device"] = torch.device("cpu")
    if operation.overloadpacket is aten._copy_from:
        inner_args[1].copy_(inner_args[0])
        return args[1]
    result = operation(*inner_args, **inner_kwargs)
    if (target is not None and target.type == "cpu") or (
        operation.overloadpacket is aten.copy_ and not isinstance(args[0], OnDevice)
    ):
        return result
    if torch.Tag.inplace_view in operation.tags:
        return return_and_correct_aliasing(operation, args, kwargs, args[0])

    def wrap(x):
        return outers[id(x)] if id(x) in outers else OnDevice(x)

    with torch.inference_mode(torch.is_inference_mode_enabled() and not operation.is_view):
        return tree.tree_map_only(torch.Tensor, wrap, result)


def _check(operation, args, tensors):
    on_host = [x for x in tensors if not isinstance(x, OnDevice) and x.ndim and x.numel()]
    allowed = operation in _COPIES or (operation in _INDEXING and isinstance(args[0], OnDevice))
    if on_host and not allowed and operation not in (aten.is_same_size, aten.new_empty_strided):
        _fault(f"{operation} was given tensors on two devices")
    if operation is aten.index_add_ and args[0].dtype == torch.int64:
        _fault("MPS has no index_add_ for int64")
    if operation is aten.native_batch_norm_backward and not args[1].is_contiguous():
        _fault("on MPS, BatchNorm's backward is wrong for channels-last input")


def _fault(cause):
    """Kept and not raised, since an exception in a backward pass would abort the process."""
    ours = [frame for frame in traceback.extract_stack() if "gan_ratio" in frame.filename]
    FAULTS.add(f"{cause}, at {ours[-1].filename}:{ours[-1].lineno}" if ours else cause)


class Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


def install():
    """For the rest of this process."""
    registration._setup_privateuseone_for_python_backend(NAME, Backend())
    install.library = torch.library.Library("aten", "IMPL")
    for operation in _MADE_FROM_NOTHING:
        install.library.impl(operation, partial(run, operation), "PrivateUse1")
    torch.autograd.set_multithreading_enabled(False)
    devices.ACCELERATORS.insert(0, NAME)
    usual = hardware.trainer_arguments

    def trainer_arguments(device, world, precision):
        arguments = usual(torch.device("cpu"), world, precision)
        return arguments | (trainer_on(device) if device.type == NAME else {})

    hardware.trainer_arguments = trainer_arguments


def trainer_on(device):
    strategy = SingleDeviceStrategy(f"{NAME}:0", accelerator=Accelerator())
    return {"strategy": strategy, "accelerator": "auto"}
