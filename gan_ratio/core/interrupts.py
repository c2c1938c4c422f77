"""Ctrl-C and SIGTERM as a flag, to be acted on between steps."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SIGNALS = (signal.SIGINT, signal.SIGTERM)
pending: list[int] = []


@contextmanager
def handled(handler: Callable[[int], object]) -> Iterator[None]:
    """The caller's handlers are put back afterwards. Only the main thread can have any."""
    in_main = threading.current_thread() is threading.main_thread()
    previous = {s: signal.signal(s, lambda number, _: handler(number)) for s in SIGNALS if in_main}
    try:
        yield
    finally:
        for number, old in previous.items():
            signal.signal(number, signal.SIG_DFL if old is None else old)


def leave(number: int) -> None:
    """End as the signal would have, but with clean-up."""
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
