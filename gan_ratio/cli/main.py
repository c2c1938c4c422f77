"""The entry point: errors as one line, and exit codes."""

import atexit
import gc
import os
import sys
import threading
from types import ModuleType

import gan_ratio
from gan_ratio.cli.parser import parse
from gan_ratio.core import console, interrupts
from gan_ratio.core.errors import InputError, TrainingError

_BEHIND = {"train": "train", "compare": "compare", "demo": "UniformVsGaussian"}
_LESS = "ask for fewer items or a smaller --size, or give --device cpu"


def main(argv: list[str] | None = None) -> int:
    """0 on success, 1 for a failed check or run, 2 for bad input, 130 and 143 for signals."""
    threading.excepthook = _quiet_about_writes
    with console.forgiving():
        try:
            return _run(parse(argv))
        except (InputError, TrainingError, OSError) as error:
            print(f"gan-ratio: {' '.join(str(error).splitlines())}", file=sys.stderr)
            return 2 if isinstance(error, InputError) else 1


def _quiet_about_writes(failure: threading.ExceptHookArgs) -> None:
    """TensorBoard's thread hands a failed write to the main one, which reports it in a line."""
    if not isinstance(failure.exc_value, OSError):
        threading.__excepthook__(failure)


def _import_for(name: str) -> ModuleType:
    """Collecting garbage among the libraries' objects, again and again, would cost seconds."""
    gc.disable()
    try:
        from gan_ratio.cli import commands

        getattr(gan_ratio, _BEHIND.get(name, "load"))
    finally:
        gc.freeze()
        gc.enable()
        if "triton" in sys.modules:  # at exit it would print all its frozen objects as leaks
            atexit.register(gc.unfreeze)
    return commands


def _run(arguments: dict) -> int:
    name = arguments.pop("command")
    # A rank that left early would leave the others waiting, so it stops with them.
    ranked = name == "train" and "LOCAL_RANK" in os.environ
    follower = (
        ranked and "TORCHELASTIC_RUN_ID" not in os.environ and os.environ["LOCAL_RANK"] != "0"
    )

    def leave_at_once(number: int) -> None:
        """An exception raised inside an import may be swallowed, and there is nothing to save."""
        hint = "; run the same command with --resume to start" if name == "train" else ""
        os.write(2, f"gan-ratio: stopped during start-up{hint}\n".encode())
        os._exit(128 + number)

    while_starting = interrupts.pending.append if ranked else leave_at_once
    try:
        with interrupts.handled(while_starting):
            commands = _import_for(name)
            from gan_ratio.core.devices import memory_advice

            if name == "train":  # it defers signals itself, once there is something to save
                return commands.train(**arguments)
        with interrupts.handled(interrupts.leave), memory_advice(_LESS):
            return getattr(commands, name)(**arguments)
    except (KeyboardInterrupt, SystemExit) as stop:
        # Lightning kills rank 0 if a process that it started exits with an error.
        return 0 if follower else getattr(stop, "code", 130)
