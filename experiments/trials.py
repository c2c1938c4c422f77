"""Run independent trials side by side, with one thread each."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch
from threadpoolctl import threadpool_limits

FIRST_SEED = 100  # lower ones were used in designing the estimator


def one_thread():
    torch.set_num_threads(1)
    threadpool_limits(1)


def in_parallel(function, jobs, workers):
    with ProcessPoolExecutor(workers, get_context("spawn"), one_thread) as pool:
        return list(pool.map(function, *zip(*jobs, strict=True)))
