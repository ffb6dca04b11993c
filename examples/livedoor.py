"""Topics of Japanese news by month. It needs the extra `ja`, and a Japanese font for the plot.

    python examples/livedoor.py DATA/livedoor/livedoor.jsonl.gz PLOT.png

The articles are the livedoor news corpus of RONDHUIT and NHN Japan.
"""

import sys

from torchtopics import LDA, Corpus

articles = Corpus.read(sys.argv[1])
themes = {
    "映画": ["映画", "監督", "主演"],
    "スマートフォン": ["スマートフォン", "ドコモ", "Android"],
    "スポーツ": ["選手", "試合", "五輪"],
    "転職": ["転職", "年収", "求人"],
}
model = LDA(n_topics=20, seed_words=themes, random_state=0).fit(articles)
for name, share, words in zip(model.topic_names, model.token_shares_, model.top_words(8), strict=True):
    print(f"{share:6.1%}  {name}: {' '.join(words)}")

# The nine sites cover different years, so a topic can rise only because a site has joined.
shares = model.topic_shares(articles, by="date", freq="month")
model.plot_topic_shares(shares).savefig(sys.argv[2], dpi=130)

# Holding the site fixed tells the trends within sites.
recent = articles[(articles.columns["date"] >= "2009").to_numpy()]  # a handful of stray dates would sway a slope
trends = model.topic_effects(recent, ["date", "label"]).query("covariate == 'date' and significant")
print("\nChanges in share per year, within a site")
for row in trends.sort_values("estimate").itertuples():
    print(f"{row.estimate:+6.1%} ({row.low:+.1%} to {row.high:+.1%})  {row.name}")
