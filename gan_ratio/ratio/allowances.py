"""Every constant that widens an interval or withholds `ok`, with its reason.

Those marked "derived" follow from the way the folds are dealt, or from a stated level. The rest
were set on the pairs of experiments/estimator.py, and tests/ratio/test_coverage.py guards them.
"""

# Sampling noise

Z = 1.96  # derived: a two-sided 95% interval
Z_ONE_SIDED = 1.645  # derived: a one-sided 95% bound
# Derived: any two folds train each other's critics, which at most doubles a test's variance.
SHARED_FOLDS = 2.0
# Derived: a region that holds this many rows' worth of a side is empty in one sample out of seven.
TRACELESS_ROWS = 2.0
# A critic may find nothing of a KL below this many rows' worth, so no interval ends below it.
FAINTEST_ROWS = 20.0

# The critic's own noise. `noise` is the variance of g between critics trained on different folds.

# Derived: two critics share two of their three folds, so their mean has 2.5 times that variance,
# and a calibrated g loses half its variance from E_p[g]. Endless rows would give this much more.
NOISE_GAIN = 1.25
WILD_NOISE = 1.0  # more than this at one row is a guess in a tail, which errs either way
# A critic that is noisy has also smoothed, which loses up to about twice as much again.
NOISE_REACH = 3.5
# Noise that is a fair share of the reading marks a critic early in its learning. The reach grows by
# its own size for each such share, up to this many times the reading.
EARLY_SHARE, EARLY_MOST = 0.1, 2.0
QUICK_SHARE = 0.15  # of a divergence, which the few critics of a quick reading may miss

# Tails, where one side has rows beyond all of the other's

NATS_BEYOND = 4.0  # how much higher g may be there, on average
MOST_GUESSED = 0.8  # nats of a KL that may rest on such guesses
MOST_BEYOND = 0.6  # the share of a side that may lie there
# From 8 rows there, so many times denser than just before it, there is a gap and not a tail.
GAP_ROWS, GAP_DENSITY = 8, 22.0
FAR_OUTSIDE = 8.0  # see `checks.far_outside`: it takes two rows far out, or several less far

# What `ok` must earn

ENOUGH = 100  # distinct samples a side
ROWS_A_COLUMN = 25  # unless both sides are normal
MOST_COLUMNS = 256  # likewise; beyond, only two families of critics can be afforded
FILLED = 0.85  # see `checks.filled`: 5,000 rows fill four independent columns, and 300 fill three
FAINT_JS = 0.01  # where the rows do not fill the space, a finding must clearly exceed this
CLEARLY = 3.0  # standard errors
LEFT_OVER = 3.3  # derived: the z-score that chance passes once in 2,000 readings
# A reading is still rising if `noise` is over this share of the KL, or over the nats below.
RISING_SHARE = 0.3
RISING_NATS, RISING_NATS_A_NAT = 0.2, 0.05
