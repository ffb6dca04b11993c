"""Does worry change what people write about immigration?

    python examples/gadarian.py DATA/gadarian/gadarian.csv [PLOT.png]

In the survey experiment of Gadarian and Albertson (2014), the treated group wrote what worries them about immigration,
and the control group what they think about it. `pid_rep` runs from 0, a strong Democrat, to 1, a strong Republican.
"""

import sys

from torchtopics import LDA, Corpus

answers = Corpus.read(sys.argv[1], text_column="open.ended.response")
model = LDA(n_topics=3, random_state=0).fit(answers)
for name, words in zip(model.topic_names, model.top_words(10), strict=True):
    print(f"{name}: {', '.join(words)}")

print("\nThe mean share of an answer, without and with the treatment")
print(model.topic_shares(answers, by="treatment").to_string(index=False, float_format="{:.3f}".format))

effects = model.topic_effects(answers, ["treatment", "pid_rep"])
print("\nThe treatment's effect on each topic's share, with party held fixed")
for row in effects[effects["covariate"] == "treatment"].itertuples():
    print(f"{row.name:32} {row.estimate:+.1%} ({row.low:+.1%} to {row.high:+.1%}), corrected p = {row.p_adjusted:.2g}")

# These are 341 short answers, so see whether the topics outlast a change of seed before building on them.
print("\nHow often each topic comes back from another random start")
print(model.stability(answers).to_string(index=False, float_format="{:.2f}".format))

if len(sys.argv) > 2:
    model.plot_topic_effects(effects).savefig(sys.argv[2], dpi=130)
