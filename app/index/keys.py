"""Keys: a float32 cost, a node and a spare bit, packed into one int64 that sorts by the cost."""

import numpy as np

from app.index.jit import step


@step
def key_of(cost: np.float32, node: int) -> int:
    bits = np.int64(np.float32(cost).view(np.int32))
    return int((bits ^ (bits >> 32 & 0x7FFFFFFF)) << 32 | np.int64(node) << 1)


@step
def node_of(key: int) -> int:
    return key >> 1 & 0x7FFFFFFF


@step
def cost_in(key: int) -> np.float32:
    bits = key >> 32
    return np.int32(bits ^ (bits >> 32 & 0x7FFFFFFF)).view(np.float32)
