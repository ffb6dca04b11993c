"""Questions put to a fitted model: search, recommendation, shares and effects."""
