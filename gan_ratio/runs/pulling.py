"""Whether a run is pulled toward its data in a pretrained encoder's features, and how."""

import logging
from collections.abc import Callable
from dataclasses import replace

from gan_ratio.core.errors import InputError
from gan_ratio.core.pretrained import Unavailable
from gan_ratio.gan import pull
from gan_ratio.gan.batches import Batches
from gan_ratio.gan.glance import Glance
from gan_ratio.gan.networks.task import Task
from gan_ratio.gan.terms import Term
from gan_ratio.runs.pieces import Pieces
from gan_ratio.runs.settings import Settings

log = logging.getLogger("gan_ratio")
DEFAULT = pull.ENCODER


def with_pull(
    given: Settings, task: Task, own: Pieces, with_defaults: Callable[[Task], Settings]
) -> Settings:
    """A new run's settings, from those that the user has `given`.

    The default networks depend on whether there is a pull, so that is settled first.
    """
    named = given.pull_encoder not in (None, "none")
    asked = given.pull != 0 and (named or bool(given.pull) or given.pull_after is not None)
    if asked and not task.images:
        raise InputError("the pull is for images, and this data is not; leave out its settings")
    if asked and given.pull_encoder == "none":
        raise InputError("the pull needs an encoder; leave out pull_encoder=none, or give pull=0")
    ours = not own.keys() & {"generator", "discriminator"}
    refused = given.pull == 0 or "none" in (given.pull_encoder, given.encoder, DEFAULT)
    if asked or (task.images and ours and not refused):
        chosen = with_defaults(replace(task, pulled=True))
        encoder = given.pull_encoder or pull.ENCODER
        if (asked or chosen.pull) and _is_at_hand(encoder, needed=asked):
            # Weights taken from another run need no time to get going.
            after = (given.pull_after if given.init_from else chosen.pull_after) or 0
            return replace(chosen, pull=chosen.pull or 1.0, pull_after=after, pull_encoder=encoder)
    return replace(with_defaults(task), pull=0.0, pull_encoder=given.pull_encoder or "none")


def _is_at_hand(encoder: str, needed: bool) -> bool:
    """Known now, and not when the pull begins, so that no run fails halfway for want of it."""
    try:
        Glance(encoder)
    except Unavailable:
        if needed:
            raise
        log.warning(
            "The encoder %s is not cached and could not be downloaded, so this run trains without "
            "it, and its pictures will improve more slowly.",
            encoder,
        )
        return False
    return True


def pull_terms(settings: Settings, training: Batches) -> dict[str, Term]:
    """The run's pull under its name, or nothing."""
    if not (settings.pull and settings.pull_encoder):
        return {}
    data = replace(training, start=0, size=32)
    term = pull.FeaturePull(data, settings.pull, settings.pull_after or 0, settings.pull_encoder)
    return {"pull": term}
