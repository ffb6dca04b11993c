"""Dense vectors for documents: topic models of several sizes, pooled and distilled into one vector for each word."""
