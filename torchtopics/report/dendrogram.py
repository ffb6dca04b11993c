"""The topics' tree as a matplotlib figure."""

from typing import TYPE_CHECKING, Any

from torchtopics.analysis.tree import topic_tree
from torchtopics.errors import whole_number
from torchtopics.fitted import Fitted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_NAMED = 200


def plot_topic_tree(fitted: Fitted, data: Any = None, n_topics: int | None = None) -> "Figure":
    """The dendrogram of `topic_tree`, with a line where it is cut into `n_topics`."""
    from matplotlib.collections import LineCollection

    from torchtopics.figures import ACCENT, SECOND, new_figure, plain

    size, tree = fitted.n_topics, topic_tree(fitted, data)
    pairs, heights = tree[["left", "right"]].to_numpy().tolist(), [0.0] * size + tree["height"].tolist()
    leaves, waiting = [], [2 * size - 2]
    while waiting:
        if (node := waiting.pop()) < size:
            leaves.append(node)
        else:
            waiting += reversed(pairs[node - size])
    places, lines = {topic: float(place) for place, topic in enumerate(leaves)}, []
    for node, (left, right) in enumerate(pairs, size):
        places[node] = (places[left] + places[right]) / 2
        corners = (left, left), (node, left), (node, right), (right, right)
        lines.append([(heights[x], places[y]) for x, y in corners])
    figure, (axes,) = new_figure(panel_size=(7.0, 0.9 + 0.22 * min(size, _MOST_NAMED)))
    axes.add_collection(LineCollection(lines, colors=ACCENT))
    named = leaves if size <= _MOST_NAMED else []
    axes.set_yticks(range(len(named)), [plain(fitted.topic_names[k]) for k in named])
    axes.set(xlabel="Cost of merging", xlim=(0, 1.03 * heights[-1] or 1), ylim=(size - 0.4, -0.6))
    axes.tick_params(axis="y", length=0)
    if n_topics is not None:
        above = 2 * size - whole_number("n_topics", n_topics, 1, size)
        axes.axvline((heights[above - 1] + [*heights, 1.04 * heights[-1]][above]) / 2, color=SECOND, linestyle="--")
    return figure
