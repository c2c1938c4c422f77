"""Boosted trees as plain tensors, so that a run can save them with no pickle."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gan_ratio.ratio.stack import fit_stack

_DEPTH = 10
_STAGES = [5, 12, 25, 50, 100]


@dataclass(frozen=True)
class Forest:
    """g = bias + the sum over trees of a leaf's value. A leaf is both of its own children."""

    roots: Tensor
    feature: Tensor
    threshold: Tensor
    children: Tensor  # (nodes, 2)
    value: Tensor
    bias: float

    @classmethod
    def fit(cls, p: np.ndarray, q: np.ndarray, held_p: np.ndarray, held_q: np.ndarray) -> Forest:
        """Train on rows p and q. The held-out rows choose how many trees to keep, and calibrate."""
        from sklearn.ensemble import HistGradientBoostingClassifier

        model = HistGradientBoostingClassifier(
            learning_rate=0.2,
            max_iter=_STAGES[-1],
            max_depth=_DEPTH,
            max_leaf_nodes=int(np.clip(len(p) // 100, 4, 31)),
            l2_regularization=5.0,
            early_stopping=False,
            random_state=0,
        ).fit(np.vstack([p, q]), np.arange(len(p) + len(q)) < len(p))
        forest = cls.of(model)
        held = np.vstack([held_p, held_q])
        stages = forest._leaves(held).cumsum(1).numpy()[:, np.array(_STAGES) - 1]
        stack = fit_stack({"trees": stages}, np.arange(len(held)) < len(held_p))
        roots = forest.roots[: _STAGES[stack.choice["trees"]]].clone()
        return replace(forest, roots=roots, value=forest.value * stack.weights[0], bias=stack.bias)

    @classmethod
    def of(cls, model: object) -> Forest:
        """scikit-learn's trees without their baseline. It has no public way to read them."""
        trees = [tree.nodes for (tree,) in model._predictors]  # type: ignore[attr-defined]
        sizes = [len(tree) for tree in trees]
        nodes, roots = np.concatenate(trees), np.cumsum([0, *sizes[:-1]])
        children = np.c_[nodes["left"], nodes["right"]] + np.repeat(roots, sizes)[:, None]
        children = np.where(nodes["is_leaf"][:, None], np.arange(len(nodes))[:, None], children)
        parts = (roots, nodes["feature_idx"], nodes["num_threshold"], children, nodes["value"])
        roots_, feature, threshold, children_, value = (torch.tensor(each.copy()) for each in parts)
        return cls(roots_, feature, threshold, children_, value, 0.0)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        parts = np.array_split(x, 1 + len(x) // 1024)
        return np.concatenate([self._leaves(part).sum(1).numpy() for part in parts]) + self.bias

    def _leaves(self, x: np.ndarray) -> Tensor:
        rows, node = torch.from_numpy(x), self.roots.expand(len(x), -1)
        for _ in range(_DEPTH):
            right = rows.gather(1, self.feature.take(node)) > self.threshold.take(node)
            node = self.children.take(2 * node + right)
        return self.value.take(node)
