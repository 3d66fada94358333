"""Seat nodes on the lattice so that a row's first and second BMU are neighbours.

This is not in the paper. It is a quadratic assignment problem, solved by annealed swaps; the
nodes' vectors are not involved, so it cannot cost any accuracy.
"""

from typing import NamedTuple

import numpy as np

from hisosom_cli.isosom.lattice import ADJACENT, HEX_PITCH, Lattice
from hisosom_cli.neighbors.jit import inner, kernel, leaf
from hisosom_cli.neighbors.random import mix, uniform

SOFTNESS = 0.18  # squared distances within this share of each other are nearly a tie
MAX_PARTNERS = 128
WEAKEST = 0.004
FAR = 0.15  # a broken pair costs a little more when far apart, which keeps the global order


class Ties(NamedTuple):
    """Node j shares rows with `partner[offsets[j]:offsets[j + 1]]`. Strengths average 1 a node."""

    offsets: np.ndarray
    partner: np.ndarray
    strength: np.ndarray


@leaf
def runner_up_shares(error: np.ndarray, i: int, share: np.ndarray) -> None:
    """How likely each of row i's nodes is to come second for rows like it.

    Counting only the actual second would fit the training rows and not the next ones.
    """
    total = 0.0
    for rank in range(1, len(share)):
        behind = error[i, rank] - error[i, 1]
        share[rank] = 1.0 if behind == 0 else 0.0
        if 0 < behind < 5 * SOFTNESS * error[i, 1]:
            share[rank] = np.exp(-behind / (SOFTNESS * error[i, 1]))
        total += share[rank]
    for rank in range(1, len(share)):
        share[rank] /= total


@leaf
def _slot(partner: np.ndarray, strength: np.ndarray, a: int, b: int) -> int:
    at = 0
    while at < MAX_PARTNERS and strength[a, at] > 0 and partner[a, at] != b:
        at += 1
    return at


@kernel
def _count_pairs(
    near: np.ndarray, error: np.ndarray, weight: np.ndarray, m: int
) -> tuple[np.ndarray, np.ndarray]:
    partner, strength = np.zeros((m, MAX_PARTNERS), np.uint32), np.zeros((m, MAX_PARTNERS))
    share = np.empty(near.shape[1])
    for i in range(len(near)):
        runner_up_shares(error, i, share)
        for rank in range(1, near.shape[1]):
            if weight[i] * share[rank] == 0:
                break
            a, b = near[i, 0], near[i, rank]
            in_a, in_b = _slot(partner, strength, a, b), _slot(partner, strength, b, a)
            if max(in_a, in_b) < MAX_PARTNERS:
                partner[a, in_a], partner[b, in_b] = b, a
                strength[a, in_a] += weight[i] * share[rank]
                strength[b, in_b] = strength[a, in_a]
    return partner, strength


def find_ties(near: np.ndarray, error: np.ndarray, weight: np.ndarray, m: int) -> Ties:
    """From each row's nearest nodes and their squared distances."""
    partner, strength = _count_pairs(near, error, weight, m)
    order = np.argsort(-strength, axis=1, kind="stable")
    partner = np.take_along_axis(partner, order, 1)
    strength = np.take_along_axis(strength, order, 1) * (m / (strength.sum() or 1.0))
    kept = strength > WEAKEST
    offsets = np.append(0, np.cumsum(kept.sum(axis=1)))
    return Ties(offsets, partner[kept], strength[kept].astype(np.float32))


@inner
def _cost_table(lattice: Lattice) -> tuple[np.ndarray, np.ndarray]:
    """An address for each cell, and the cost of a pair by the difference of its addresses."""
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
    ties: Ties, at: np.ndarray, cost: np.ndarray, node: int, other: int, to: int
) -> np.float32:
    """What moving `node` to the address `to` adds, apart from its tie to `other`."""
    total, now = np.float32(0), at[node]
    for e in range(np.uint64(ties.offsets[node]), np.uint64(ties.offsets[node + 1])):
        partner = ties.partner[e]
        there = at[partner]
        change = cost[np.uint64(abs(to - there))] - cost[np.uint64(abs(now - there))]
        total += (ties.strength[e] if partner != other else np.float32(0)) * change
    return total


@kernel
def anneal(
    lattice: Lattice, ties: Ties, hot: float, cold: float, sweeps: int, seed: int
) -> Lattice:
    """Offer each node, `sweeps` times, a cell beside one of its partners."""
    rows, columns, hexagonal, start = lattice
    address, cost = _cost_table(lattice)
    m = len(start)
    cell, at = np.empty(m, np.int64), np.empty(m, np.int64)
    guest = np.zeros(rows * columns, np.int64)  # a node's number plus 1
    for j in range(m):
        cell[j], at[j], guest[start[j]] = start[j], address[start[j]], j + 1
    for sweep in range(sweeps):
        heat = hot * (cold / hot) ** (sweep / sweeps)
        for a in range(m):
            draw, degree = mix(seed, 2 * (sweep * m + a)), ties.offsets[a + 1] - ties.offsets[a]
            if degree == 0:
                continue
            # Partners are sorted by strength, and the product of two draws favours the first.
            rank = (degree * (draw & 4095) * (draw >> 12 & 4095)) >> 24
            host = np.uint32(cell[ties.partner[ties.offsets[a] + rank]])
            row = np.int64(host // np.uint32(columns))
            down, right = (3 * (draw >> 24 & 4095) >> 12) - 1, (3 * (draw >> 36 & 4095) >> 12) - 1
            if hexagonal and down:
                right = (draw >> 48 & 1) - 1 + row % 2
            row, column = row + down, host - row * columns + right
            if not (0 <= row < rows and 0 <= column < columns):
                continue
            to = row * columns + column
            b = guest[to] - 1
            change = _change(ties, at, cost, a, b, address[to])
            if b >= 0:
                change += _change(ties, at, cost, b, a, at[a])
            if change < 0 or (
                change < 8 * heat
                and uniform(seed, 2 * (sweep * m + a) + 1) < np.exp(-change / heat)
            ):
                guest[cell[a]], guest[to] = b + 1, a + 1
                if b >= 0:
                    cell[b], at[b] = cell[a], at[a]
                cell[a], at[a] = to, address[to]
    return Lattice(rows, columns, hexagonal, cell)
