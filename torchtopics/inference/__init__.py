"""Fitting: the SVI loop, its schedule and its minibatches. It reports to callbacks, and never prints."""
