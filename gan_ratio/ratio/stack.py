"""Choose one candidate from each family and weigh them into one calibrated logit."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from gan_ratio.ratio.critics.logistic import log_loss

Logits = Mapping[str, np.ndarray]  # by family: (n, candidates)
PRIOR = 10.0  # precision of the belief that the weights add up to 1 and the bias is 0
_MARGIN = 3.0  # nats of loss, beyond one a weight, by which a stack must beat a plausible normal


@dataclass(frozen=True)
class Stack:
    """g = bias + the sum over families of weight * (the chosen candidate's logit)."""

    choice: dict[str, int]
    weights: np.ndarray
    bias: float = 0.0
    parametric: bool = False  # the Gaussian critic as it is, trusted beyond the samples' overlap

    def __call__(self, logits: Logits) -> np.ndarray:
        return _columns(logits, self.choice) @ self.weights + self.bias


def fit_stack(logits: Logits, y: np.ndarray, normal: bool) -> Stack:
    """Minimise the logistic loss. `normal`: both sides have passed a test of normality."""
    offset = np.log(y.sum() / (~y).sum())
    losses = {name: log_loss(g + offset, y[:, None]).sum(0) for name, g in logits.items()}
    choice = {name: int(loss.argmin()) for name, loss in losses.items()}
    columns = _columns(logits, choice)
    best = np.array([loss.min() for loss in losses.values()])

    def objective(theta: np.ndarray) -> tuple[float, np.ndarray]:
        w, bias = theta[:-1], theta[-1]
        logit = columns @ w + bias + offset
        residual = expit(logit) - y
        # The critics are near calibrated already, which few rows should not overrule.
        excess = w.sum() - 1
        loss = log_loss(logit, y).sum() + PRIOR * (excess**2 + bias**2) / 2
        gradient = np.append(residual @ columns + PRIOR * excess, residual.sum() + PRIOR * bias)
        return loss, gradient

    start = np.append(np.eye(len(best))[best.argmin()], 0.0)
    bounds = [(0, None)] * len(best) + [(None, None)]
    fit = minimize(
        objective, start, jac=True, method="SLSQP", bounds=bounds, options={"ftol": 1e-4}
    )
    if normal and losses["gaussian"][0] < fit.fun + _MARGIN + len(best):
        return Stack({"gaussian": 0}, np.ones(1), parametric=True)
    used = fit.x[:-1] >= min(1e-6, fit.x[:-1].max())
    kept = {name: i for (name, i), keep in zip(choice.items(), used, strict=True) if keep}
    return Stack(kept, fit.x[:-1][used], float(fit.x[-1]))


def _columns(logits: Logits, choice: dict[str, int]) -> np.ndarray:
    return np.column_stack([logits[name][:, i] for name, i in choice.items()])
