"""Two centuries of the State of the Union: how much each theme is spoken of, and in which words.

    python examples/sotu.py sotu.jsonl.gz OUT

The file has the columns `text` and `date`. An address has many themes, so it is cut into passages.
"""

import sys
from pathlib import Path

from torchtopics import LDA, Corpus

passages, out = Corpus.read(sys.argv[1], passage_words=200), Path(sys.argv[2])
out.mkdir(exist_ok=True)

model = LDA(20, prevalence="bs(date, df=8)", time="date", freq="decade", random_state=0).fit(passages)
topic = int(model.components_[:, model.vocabulary_.index("navy")].argmax())
for row in model.top_words_by(n=8, topics=topic)[::2].itertuples():
    print(f"{row.date:%Y}s", *row.words)
print(model.contrast_words(1840, 1960, n=5, topics=topic))

model.plot_wording(topic).savefig(out / "wording.png")
model.plot_topic_shares(model.topic_shares(passages, "date", "decade")).savefig(out / "shares.png")
model.report(out / "report.html", passages)
