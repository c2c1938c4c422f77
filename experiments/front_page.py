"""The README's picture: an image run's samples beside its curve.

python experiments/front_page.py RUN FILE.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure

from gan_ratio import load

run, figure = load(sys.argv[1]), Figure((11, 3.9), dpi=90, layout="constrained")
left, right = figure.subplots(1, 2, width_ratios=[2, 1.15])
left.imshow(np.vstack([np.hstack(line) for line in np.split(run.sample(72, seed=0), 6)]))
left.set_title(f"Samples after {run.seconds / 60:.0f} minutes")
left.axis("off")
steps = [reading["step"] for reading in run.readings[1:]]
for name, title in (("kl_forward", "KL(data‖samples)"), ("kl_reverse", "KL(samples‖data)")):
    values = [reading["in_features"][name]["value"] for reading in run.readings[1:]]
    right.plot(steps, values, "o-", label=title)
right.set(title="KL in features, as it trained", xlabel="steps", ylabel="nats", ylim=0)
right.spines[["top", "right"]].set_visible(False)
right.legend(frameon=False)
figure.savefig(sys.argv[2])
