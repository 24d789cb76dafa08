from itertools import cycle

from hypothesis import strategies as st


def sizes(most):
    """Of pieces. They repeat until the input is used up."""
    return st.lists(st.integers(1, most), min_size=1, max_size=8)


def cut_up(whole, sizes):
    pieces, start = [], 0
    for size in cycle(sizes):
        if start >= len(whole):
            break
        pieces.append(whole[start : start + size])
        start += size
    return pieces
