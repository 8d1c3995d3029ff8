"""Our approximate index: a neighbour graph, walked on compact codes and reranked on the true rows."""
