"""The steps of the vignette of R's stm (Roberts, Stewart and Tingley 2019), on its political blogs of 2008.

    python examples/poliblog.py poliblog.jsonl.gz OUT

The file has the columns `text`, `rating` (Liberal or Conservative) and `day` (of the year).
"""

import sys
from pathlib import Path

from torchtopics import LDA, Corpus

blogs, out = Corpus.read(sys.argv[1]), Path(sys.argv[2])
out.mkdir(exist_ok=True)

# stm(prevalence = ~ rating + s(day)), labelTopics and findThoughts
model = LDA(20, prevalence="rating + bs(day, df=10)", correlated=True, random_state=0).fit(blogs)
for name, words in zip(model.topic_names, model.top_words(7, by="frex"), strict=True):
    print(f"{name:36} {' '.join(words)}")
topic = int(model.components_[:, model.vocabulary_.index("tortur")].argmax())
print(model.top_documents(topic, blogs, n=2)[["id", "share", "rating", "blog"]])

# estimateEffect, with its plots of a difference, of a curve, and of a curve for each value of a moderator
effects = model.topic_effects(blogs, "rating + bs(day, df=10)")
print(
    effects.query("covariate == 'rating' and significant").sort_values("estimate")[["name", "estimate", "low", "high"]]
)
model.plot_topic_effects(effects).savefig(out / "difference.png")
curves = model.topic_effects(blogs, "rating * bs(day, df=10)", over=["day", "rating"])
model.plot_topic_effects(curves).savefig(out / "curves.png")

# topicCorr
model.plot_topic_correlations().savefig(out / "correlations.png")

# stm(content = ~ rating), and plot(type = "perspectives")
worded = LDA(20, prevalence="rating + bs(day, df=10)", content="rating", random_state=0).fit(blogs)
topic = int(worded.components_[:, worded.vocabulary_.index("tortur")].argmax())
print(worded.contrast_words("Liberal", "Conservative", n=5, topics=topic).to_string())
worded.plot_wording(topic, n=16).savefig(out / "perspectives.png")
worded.report(out / "report.html", blogs)
