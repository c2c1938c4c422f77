"""The checkpoint's format, and the step up from each earlier one."""

import json
from pathlib import Path
from typing import Any

from gan_ratio.gan.recipe import ADAM_SETTINGS, Recipe

FORMAT = 2
MONITOR = "Watcher"  # the key of the monitor's state in every format


def _from_1(checkpoint: dict[str, Any], split: Path) -> None:
    record, callbacks = checkpoint["gan_ratio"], checkpoint["callbacks"]
    settings, final = record["settings"], record["final"]
    record |= {"format": 2, "given_encoding": None, "source": None, "device": "cpu"}
    record["in_python"] = False
    record["split"] = json.loads(split.read_bytes()) if split.is_file() else None
    if "optimizers" in record["own"]:  # these were saved, and never used
        settings |= {name: getattr(Recipe, name) for name in ADAM_SETTINGS}
    if "objective" in record["own"]:  # its name was not saved
        settings["objective"] = ""
    callbacks["KeepBest"] = {"best": callbacks[MONITOR].pop("best")}
    if final and final["last"] and (readings := callbacks[MONITOR]["readings"]):
        readings[-1] = final["last"]  # the thorough reading stood among the quick ones


_STEPS = {1: _from_1}


def migrate(checkpoint: dict[str, Any], split: Path) -> bool:
    """Bring it to this format in memory, if it can be. `split` is the run's held_out.json."""
    while step := _STEPS.get(checkpoint["gan_ratio"].get("format")):
        step(checkpoint, split)
    return checkpoint["gan_ratio"].get("format") == FORMAT
