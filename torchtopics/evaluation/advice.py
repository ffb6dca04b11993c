"""Whether a fit would gain from more effort."""

import numpy as np

from torchtopics.fitted import Fitted

_FALLING = 0.005  # of the validation perplexity, over the last quarter of the steps
_MOST_RECUR = 0.9
_HIGH_EFFORT = 5


def effort_advice(fitted: Fitted) -> str:
    """A sentence or two, from the validation curve and the topics' recurrence."""
    effort, chances = fitted.arguments["effort"], fitted.recurrence
    curve = [figures for figures in fitted.history if "perplexity/validation" in figures]
    more = f"an effort of {max(1, 3 * effort):.3g}"
    if len(curve) > 1:
        fall = (
            1
            - curve[-1]["perplexity/validation"] / curve[-1 - max(1, min(3, len(curve) // 4))]["perplexity/validation"]
        )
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
