"""From texts to words: the word rules, the stop lists and the choice of a vocabulary."""
