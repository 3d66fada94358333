"""Assign nodes to lattice cells so that a row's first and second BMU are neighbours.

This is not in the paper. It is a quadratic assignment problem, solved by annealed swaps; the
nodes' vectors are not involved, so it cannot cost any accuracy.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.isosom.lattice import ADJACENT, HEX_PITCH, Lattice
from hisosom_cli.neighbors.jit import inner, kernel, leaf
from hisosom_cli.neighbors.random import mix, uniform

MAX_PARTNERS = 128  # a power of two, for the hash table
WEAKEST = 0.004  # weaker affinities are dropped
FAR = 0.15  # a broken pair costs a little more when far apart, which keeps the global order
# Temperatures, in units of a node's affinities. WARM mends a map; HOT lets it form anew.
COLD, WARM, HOT = 0.01, 0.03, 0.2
HOPELESS = 8  # a swap that costs this many times the temperature is not drawn for


class NearestNodes(NamedTuple):
    """Each row's few nearest nodes, best first."""

    near: np.ndarray  # (n, k)
    error: np.ndarray  # their squared distances
    softness: float  # squared distances within this share of each other are nearly a tie


class Affinities(NamedTuple):
    """How often two nodes are a row's first and second BMU, as a sparse matrix.

    Node j has the partners `partner[offsets[j]:offsets[j + 1]]`, the strongest first. A node's
    strengths sum to 1 on average.
    """

    offsets: np.ndarray
    partner: np.ndarray
    strength: np.ndarray


@leaf
def runner_up_shares(rivals: NearestNodes, i: int, share: np.ndarray) -> None:
    """Set `share` to the chance that each of row i's nodes comes second for rows like it.

    Counting only the actual second would fit the training rows and not the next ones.
    """
    error, total = rivals.error, 0.0
    second = np.float64(error[i, 1])
    rate = 1 / (16 * rivals.softness * second + 1e-300)
    for rank in range(1, len(share)):
        root = max(0.0, 1 - (error[i, rank] - second) * rate)
        share[rank] = (((root * root) ** 2) ** 2) ** 2  # near enough to exp, and much quicker
        total += share[rank]
    scale = 1 / total
    for rank in range(1, len(share)):
        share[rank] *= scale


@leaf
def _slot(partner: np.ndarray, strength: np.ndarray, a: int, b: int) -> int:
    """Return where node a's hash table has b, or has room for it, or -1 if it is full."""
    row, size = np.uint32(a), partner.shape[1]
    for probe in range(size):
        at = np.uint32((b + probe) & (MAX_PARTNERS - 1))
        if partner[row, at] == b or strength[row, at] == 0:
            return np.int64(at)  # type: ignore[return-value]
    return -1


@inner
def _count_pairs(rivals: NearestNodes, weight: np.ndarray, m: int) -> tuple[np.ndarray, np.ndarray]:
    """Sum the weight of each pair of first and second BMUs, in a hash table for each node."""
    near, size = rivals.near, min(m, MAX_PARTNERS)  # a small map has a slot for every node
    partner, strength = np.zeros((m, size), np.uint32), np.zeros((m, size))
    share = np.empty(near.shape[1])
    for i in range(len(near)):
        runner_up_shares(rivals, i, share)
        for rank in range(1, near.shape[1]):
            if share[rank] < WEAKEST:
                break
            a, b = near[i, 0], near[i, rank]
            in_a, in_b = _slot(partner, strength, a, b), _slot(partner, strength, b, a)
            if min(in_a, in_b) >= 0:
                partner[a, in_a], partner[b, in_b] = b, a
                strength[a, in_a] += weight[i] * share[rank]
                strength[b, in_b] = strength[a, in_a]
    return partner, strength


@kernel
def find_affinities(rivals: NearestNodes, weight: np.ndarray, m: int) -> Affinities:
    """Measure how much weight each pair of the `m` nodes has as a row's first and second BMU."""
    table, counted = _count_pairs(rivals, weight, m)
    offsets, total = np.zeros(m + 1, np.int64), 0.0
    partner, strength = np.empty(table.size, np.uint32), np.empty(table.size, np.float32)
    for i in range(len(weight)):
        total += 2 * weight[i]
    for j in range(m):
        end = offsets[j]
        for slot in range(table.shape[1]):
            value, at = np.float32(counted[j, slot] / total * m), end
            if value > WEAKEST:
                while at > offsets[j] and strength[at - 1] < value:
                    partner[at], strength[at] = partner[at - 1], strength[at - 1]
                    at -= 1
                partner[at], strength[at] = table[j, slot], value
                end += 1
        offsets[j + 1] = end
    return Affinities(offsets, partner[: offsets[m]], strength[: offsets[m]])


@inner
def _cost_table(lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
    """Return an address for each cell, and the cost of a pair by their addresses' difference."""
    rows, columns, hexagonal, _ = lattice
    stride = 4 * columns + 4
    address = np.empty(rows * columns, np.int64)
    for cell in range(len(address)):
        row = cell // columns
        address[cell] = row * stride + 2 * (cell % columns) + (row % 2 if hexagonal else 0)
    cost = np.empty((rows + 1) * stride, np.float32)
    for difference in range(len(cost)):
        row = (difference + stride // 2) // stride
        squared = (0.5 * (difference - row * stride)) ** 2
        squared += (row * (HEX_PITCH if hexagonal else 1.0)) ** 2
        cost[difference] = 0.0 if squared < ADJACENT else 1 + FAR * np.log(squared / 3)
    return address, cost


@leaf
def _change(
    affinities: Affinities, at: np.ndarray, cost: np.ndarray, node: int, other: int, to: int
) -> np.float32:
    """Return the cost of moving `node` to the address `to`, leaving out its pair with `other`."""
    total, now = np.float32(0), at[node]
    for e in range(np.uint64(affinities.offsets[node]), np.uint64(affinities.offsets[node + 1])):
        partner = affinities.partner[e]
        there = at[partner]
        change = cost[np.uint64(abs(to - there))] - cost[np.uint64(abs(now - there))]
        total += (affinities.strength[e] if partner != other else np.float32(0)) * change
    return total


@kernel
def anneal(lattice: Lattice, affinities: Affinities, hot: float, sweeps: int, seed: int) -> Lattice:
    """Offer each node, `sweeps` times, a cell beside one of its partners, cooling from `hot`."""
    rows, columns, hexagonal, start = lattice
    address, cost = _cost_table(lattice)
    m = len(start)
    cell, at = np.empty(m, np.int64), np.empty(m, np.int64)
    occupant = np.zeros(rows * columns, np.int64)  # a node's number plus 1
    for j in range(m):
        cell[j], at[j], occupant[start[j]] = start[j], address[start[j]], j + 1
    for sweep in range(sweeps):
        heat = hot * (COLD / hot) ** (sweep / sweeps)
        for a in range(m):
            draw, degree = (
                mix(seed, 2 * (sweep * m + a)),
                affinities.offsets[a + 1] - affinities.offsets[a],
            )
            if degree == 0:
                continue
            # Partners are sorted by strength, and the product of two draws favours the first.
            rank = (degree * (draw & 4095) * (draw >> 12 & 4095)) >> 24
            host = np.uint32(cell[affinities.partner[affinities.offsets[a] + rank]])
            row = np.int64(host // np.uint32(columns))
            down, right = (3 * (draw >> 24 & 4095) >> 12) - 1, (3 * (draw >> 36 & 4095) >> 12) - 1
            if hexagonal and down:
                right = (draw >> 48 & 1) - 1 + row % 2
            row, column = row + down, host - row * columns + right
            if not (0 <= row < rows and 0 <= column < columns):
                continue
            to = row * columns + column
            b = occupant[to] - 1
            change = _change(affinities, at, cost, a, b, address[to])
            if b >= 0:
                change += _change(affinities, at, cost, b, a, at[a])
            if change < 0 or (
                change < HOPELESS * heat
                and uniform(seed, 2 * (sweep * m + a) + 1) < np.exp(-change / heat)
            ):
                occupant[cell[a]], occupant[to] = b + 1, a + 1
                if b >= 0:
                    cell[b], at[b] = cell[a], at[a]
                cell[a], at[a] = to, address[to]
    return Lattice(rows, columns, hexagonal, cell)
