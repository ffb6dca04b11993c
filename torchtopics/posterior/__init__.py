"""The Gibbs sampler, its intervals, and corpora drawn from a model."""
