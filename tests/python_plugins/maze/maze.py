import re

import redraft


def cell(word):
    return ord(word[0]) - ord("a"), int(word[1]) - 1


def passages(layout):
    """Each pair of neighbours with no wall between them, in both orders."""
    rows = layout.split("/")
    pairs = set()
    for y, row in enumerate(rows):
        for x, walls in enumerate(map(int, row)):
            if not walls & 1 and x + 1 < len(rows):
                pairs.add(((x, y), (x + 1, y)))
            if not walls & 2 and y + 1 < len(rows):
                pairs.add(((x, y), (x, y + 1)))
    return pairs | {(second, first) for first, second in pairs}


def distance(pairs, start, goal):
    reached, steps = {start}, 0
    while goal not in reached:
        reached |= {second for first, second in pairs if first in reached}
        steps += 1
    return steps


@redraft.component
def trace_reward(trace, maze):
    layout, start, goal = maze.split()
    pairs = passages(layout)
    cells = [cell(word) if re.fullmatch("[a-h][1-8]", word) else None for word in trace.split()]
    if cells[:1] != [cell(start)]:
        return 0
    steps = list(zip(cells, cells[1:], strict=False))
    legal = next((i for i, step in enumerate(steps) if step not in pairs), len(steps))
    return legal / max(len(steps), distance(pairs, cell(start), cell(goal)))
