"""Which rows of one set the other set comes least near."""

import numpy as np
import torch

_NEIGHBOURS, _MOST_ROWS = 5, 4000


def farthest(own: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Row numbers of `own`, by how much farther their neighbours in `other` are than their own.

    That is the nearest-neighbour estimate of the ratio, so a mere outlier does not rank high.
    """
    rows = np.arange(0, len(own), 1 + len(own) // _MOST_ROWS)
    a, b = torch.from_numpy(own[rows]), torch.from_numpy(other[:: 1 + len(other) // _MOST_ROWS])
    across = torch.cdist(a, b).topk(_NEIGHBOURS, largest=False).values.mean(1)
    within = torch.cdist(a, a).topk(_NEIGHBOURS + 1, largest=False).values.mean(1)
    return rows[(across / (within + 0.1 * within.median())).argsort(descending=True).numpy()]
