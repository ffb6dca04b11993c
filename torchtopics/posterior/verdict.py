"""Which topics a sample can vouch for, from the diagnostics of their cells.

`diagnostics` holds Pyro's split R-hat and effective sample size, on rank-normalised draws, for the sampled priors,
about 1,500 cells of the topics' top words, and about 1,500 of evenly spaced documents, with at least 30 of each for a
topic. A topic is vouched for when every one of its words, documents and priors has an R-hat of at most 1.05 and an
effective size of at least 100. The run has `converged` when all topics are, and `topic_word_prior` meets the same
limits. A chain of over 256 draws is thinned for the diagnostics, so its effective size is understated.
"""

import numpy as np
import pandas as pd

MAX_R_HAT, MIN_ESS = 1.05, 100
_NAMED = 10  # topics in a sentence


def missed(table: pd.DataFrame) -> pd.Series:
    """The lines that miss a limit. A quantity that never moves has no figures, and misses none."""
    return (table["r_hat"] > MAX_R_HAT) | (table["ess"] < MIN_ESS)


def by_topic(diagnostics: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """Each topic's worst `r_hat` and `ess` over its words, documents and priors, and whether it is `vouched` for."""
    worst = diagnostics.groupby("topic").agg({"r_hat": "max", "ess": "min"}).reset_index(drop=True)
    return pd.DataFrame({"topic": np.arange(len(names)), "name": names, **worst, "vouched": ~missed(worst)})


def sentences(diagnostics: pd.DataFrame, names: list[str], remedy: str) -> str:
    """The verdict, which ends with the `remedy` if the chains have not converged."""
    if not missed(diagnostics).any():
        return f"The chains have converged: {_figures(diagnostics)}."
    topics = by_topic(diagnostics, names)
    doubtful = topics[~topics["vouched"]]
    if doubtful.empty:
        return (
            "The chains have not converged on topic_word_prior, so its own interval is rough. "
            f"They vouch for every topic: {_figures(topics)}. {remedy}"
        )
    named = ", ".join(f"{row.topic} ({row.name})" for row in doubtful[:_NAMED].itertuples())
    if len(doubtful) > _NAMED:
        named += f" and {len(doubtful) - _NAMED:,} more"
    others = f" They vouch for the other {len(topics) - len(doubtful):,}." if len(doubtful) < len(topics) else ""
    return (
        f"The chains have not converged on {len(doubtful):,} of {len(topics):,} topics, whose intervals are rough: "
        f"{named}. In those, {_figures(doubtful)}, against limits of {MAX_R_HAT} and {MIN_ESS}.{others} {remedy}"
    )


def _figures(table: pd.DataFrame) -> str:
    return (
        f"R-hat is at most {table['r_hat'].max():.3f}, and the effective sample size at least "
        f"{np.floor(table['ess'].min()):,.0f}"
    )
