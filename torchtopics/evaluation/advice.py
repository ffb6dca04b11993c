"""Whether a fit would gain from more effort."""

from itertools import takewhile

import numpy as np

from torchtopics.fitted import Fitted

_FALLING = 0.005  # of the validation perplexity, over the last quarter of the steps
_MOST_RECUR = 0.9
_HIGH_EFFORT = 5


def more_effort(effort: float) -> float:
    return max(1, 3 * effort)


def effort_advice(fitted: Fitted) -> str:
    """A sentence or two, from the last run's validation curve and the topics' recurrence."""
    effort, curve, chances = fitted.arguments["effort"], _curve(fitted), fitted.recurrence
    more = f"an effort of {more_effort(effort):.3g}"
    if len(curve) > 1:
        fall = 1 - curve[-1] / curve[-1 - max(1, min(3, len(curve) // 4))]
        if fall > _FALLING:
            return f"More effort would help: perplexity was still falling, by {fall:.1%} in the last steps. Try {more}."
    if np.isnan(chances).any():
        return "Perplexity has levelled off, so more effort would change little." if len(curve) > 1 else ""
    recur = f"About {chances.sum():.0f} of the {len(chances)} topics would come back from another seed"
    if chances.mean() >= _MOST_RECUR:
        return f"{recur}, and more effort would change little."
    if effort < _HIGH_EFFORT:
        return f"{recur}. More effort would make them steadier: try {more}."
    return f"{recur}. More effort would change little; fewer topics may be steadier."


def _curve(fitted: Fitted) -> list[float]:
    """The perplexities that training alone tells apart. Those of other documents have another under one topic."""
    if not fitted.history or "perplexity/validation" not in (last := fitted.history[-1]):
        return []
    scored = (figures for figures in reversed(fitted.history) if "perplexity/validation" in figures)
    own = takewhile(lambda figures: figures.get("perplexity/one_topic") == last.get("perplexity/one_topic"), scored)
    curve = [figures["perplexity/validation"] for figures in own][::-1]
    if fitted.roles:
        return curve[1:-1]  # only the last point has the groups' wording, and the first is of the first step
    return curve
