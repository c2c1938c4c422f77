"""What TensorBoard shows beside each tag of a monitor. The first pattern that matches is used."""

FIRST = "0_start_here"  # TensorBoard sorts its groups by name, and opens the first

_MEANINGS = {
    "kl_forward": "KL(p||q) in nats, which is high when the samples q miss part of the data p.",
    "kl_reverse": "KL(q||p) in nats, which is high when some samples q are unlike any data p.",
    "js": "How well a classifier tells samples from data, from 0 (not at all) to 0.693 (always).",
}
_NO_BOUND = "It ranks models of images, where the probe saturates, but is no bound on the true KL."
_SERIES = {
    "probe": "A quick reading by a separate classifier, on held-out data. Where "
    "probe_is_lower_bound is 1, the truth may be far higher.",
    "features": f"Between normal densities fitted in a pretrained encoder's features. {_NO_BOUND}",
    "thorough": "The slower reading that follows training. It sees more than the quick ones, so do "
    "not compare it with them.",
    "thorough_features": f"In an encoder's features, from the reading after training. {_NO_BOUND}",
    "exact": "The true value, from known densities.",
    "exact_live": "The true value for the live generator, and not the averaged one.",
}
_SAMPLES = "The model's samples, drawn from the same random numbers at every reading."

# All that a quick reading logs, which are the tags that another callback can judge by.
QUICK = {
    f"{name}/{series}": f"{meaning} {text}"
    for name, meaning in _MEANINGS.items()
    for series, text in _SERIES.items()
    if not series.startswith("thorough")
} | {
    "probe_interval/*": "One end of the probe's 95% interval. Under a lower bound, both ends lie "
    "on the bound.",
    "features_interval/*": "One end of the 95% interval, for sampling noise, of a KL in features.",
    "probe_is_lower_bound/*": "1 where the probe's reading is only a lower bound, and 0 where it "
    "has an interval.",
    "probe_checks/p_value": "The chance of so large a difference if samples and data were alike.",
    "probe_checks/mean_ratio": "The mean of the probe's p/q over the samples, which should be 1.",
    "probe_checks/effective_sample_size": "How many samples those weighted by p/q are worth.",
    "probe_checks/calibration_error": "The mean gap between the probe's probabilities and the "
    "shares observed. It should be near 0.",
    "probe_checks/covered": "At most this share of the data is reached by the samples.",
    "probe_checks/plausible": "At most this share of the samples lies where the data does.",
    "probe_checks/*": "A check on the probe.",
    "yardsticks/*": "A distance that papers report; lower is better. It compares only with "
    "figures from as many items.",
}
ALL = QUICK | {
    f"{name}/{series}": f"{meaning} {_SERIES[series]}"
    for name, meaning in _MEANINGS.items()
    for series in ("thorough", "thorough_features")
}
ALL |= {
    f"{FIRST}/*1_samples": _SAMPLES,
    f"{FIRST}/*2_js": f"The reading to trust; lower is better. {_MEANINGS['js']} The classifier is "
    "a quick one, read on held-out data. Set smoothing to 0.",
    f"{FIRST}/*2_kl_in_features": "The reading to trust; lower is better. How far the samples lie "
    f"from held-out images in a pretrained encoder's features. {_NO_BOUND} Set smoothing to 0.",
    "samples": _SAMPLES,
    "js_by_class/*": f"A quick reading within one class, after training. {_MEANINGS['js']}",
    "thorough_yardsticks/*": "A distance that papers report, from the reading after training.",
    "overlay/*": "The probe, implied and exact curves together. Triangles mark lower bounds.",
}
