"""Choose one candidate from each family and weigh them into one calibrated logit."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from gan_ratio.ratio.critics.logistic import log_loss

Logits = Mapping[str, np.ndarray]  # by family: (n, candidates)
PRIOR = 10.0  # precision of the belief that the weights add up to 1 and the bias is 0
_WILD = 1000.0  # logits beyond this say no more than that they are far out
_MARGIN = 3.0  # nats of loss, beyond one a weight, by which a stack must beat a model of densities


@dataclass(frozen=True)
class Stack:
    """g = bias + the sum over families of weight * (the chosen candidate's logit)."""

    choice: dict[str, int]
    weights: np.ndarray
    bias: float = 0.0
    parametric: bool = False  # the Gaussian critic as it is, trusted beyond the samples' overlap

    def __call__(self, logits: Logits) -> np.ndarray:
        limit = np.inf if self.parametric else _WILD
        return _columns(logits, self.choice).clip(-limit, limit) @ self.weights + self.bias


def fit_stack(logits: Logits, y: np.ndarray, normal: bool = False) -> Stack:
    """Minimise the logistic loss. `normal`: both sides have passed a test of normality."""
    offset = np.log(y.sum() / (~y).sum())
    # A family that found nothing would only soak up the prior on the weights' sum.
    logits = {name: g for i, (name, g) in enumerate(logits.items()) if i == 0 or g.any()}
    choice = {
        name: int(log_loss(g + offset, y[:, None]).sum(0).argmin()) for name, g in logits.items()
    }
    stack, loss = _weigh(logits, choice, y, offset)
    if normal:
        # Judged after calibration like its rivals, but used without, which would bias the KL.
        rivalled = _weigh(logits, {"gaussian": 0}, y, offset)[1] > loss + _MARGIN + len(choice)
        if len(choice) == 1 or not rivalled:
            return Stack({"gaussian": 0}, np.ones(1), parametric=True)
    if "margins" in logits:  # a ratio of two densities needs no calibration, which is noisy
        alone = log_loss(logits["margins"][:, 0] + offset, y).sum()
        if alone < loss + _MARGIN + len(stack.choice) / 2:
            return Stack({"margins": 0}, np.ones(1))
    return stack


def _weigh(
    logits: Logits, choice: dict[str, int], y: np.ndarray, offset: float
) -> tuple[Stack, float]:
    columns = _columns(logits, choice).clip(-_WILD, _WILD)
    scale = np.append(np.maximum(columns.std(0), 1), 1)

    def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
        *w, bias = scaled / scale
        logit = columns @ w + bias + offset
        residual = expit(logit) - y
        # The critics are near calibrated already, which few rows should not overrule.
        excess = sum(w) - 1
        loss = log_loss(logit, y).sum() + PRIOR * (excess**2 + bias**2) / 2
        gradient = np.append(residual @ columns + PRIOR * excess, residual.sum() + PRIOR * bias)
        return loss, gradient / scale

    best = log_loss(columns + offset, y[:, None]).sum(0).argmin()
    bounds = [(0, None)] * len(choice) + [(None, None)]
    # Unlike SLSQP, it never ends worse than it began, however wild one family's logits are.
    fit = minimize(objective, np.diag(scale)[best], jac=True, method="L-BFGS-B", bounds=bounds)
    w = (fit.x / scale)[:-1]
    used = w >= min(1e-6, w.max())
    kept = {name: i for (name, i), keep in zip(choice.items(), used, strict=True) if keep}
    return Stack(kept, w[used], float(fit.x[-1])), fit.fun


def _columns(logits: Logits, choice: dict[str, int]) -> np.ndarray:
    return np.column_stack([logits[name][:, i] for name, i in choice.items()])
