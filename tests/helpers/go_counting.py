"""Counts an sgfmill board by area, after Benson's algorithm has cleared pass-alive territory of dead stones."""


def touching(points):
    return {
        (row + down, column + right) for row, column in points for down, right in [(0, 1), (1, 0), (0, -1), (-1, 0)]
    }


def connected_parts(points):
    left, parts = set(points), []
    while left:
        part = {left.pop()}
        while more := touching(part) & left:
            part |= more
            left -= more
        parts.append(part)
    return parts


def pass_alive_territory(board, colour, allows_suicide):
    own = {point for point in board.board_points if board.get(*point) == colour}
    chains, regions = connected_parts(own), connected_parts(set(board.board_points) - own)

    def is_eye(region, chain):
        fillable = {point for point in region if allows_suicide or not board.get(*point)}
        return bool(touching(chain) & region) and fillable <= touching(chain)

    while weak := [chain for chain in chains if sum(is_eye(region, chain) for region in regions) < 2]:
        chains = [chain for chain in chains if chain not in weak]
        regions = [region for region in regions if not any(touching(chain) & region for chain in weak)]
    return [point for region in regions if chains and len(region - touching(own)) < 2 for point in region]


def area_result(board, komi, allows_suicide):
    dead = [point for colour in "bw" for point in pass_alive_territory(board, colour, allows_suicide)]
    board.apply_setup([], [], dead)
    lead = board.area_score() - komi
    return f"{'B' if lead > 0 else 'W'}+{abs(lead)}"
