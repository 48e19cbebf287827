"""The unseen past's part in the derivatives of a household's log-likelihood, lane by lane.

With a the constants, s = softmax(κ a) and q = ds/dκ, column k gains ω[k] s, so the utility gains u s with
u = Σ ω[k] coef[k]. A constant's derivative is then (1 + u κ s[a]) on its own brand, less κ s[a] times the
column u s. That column and κ's own, u q, follow all the others in `score` and `information`.
"""

from typing import NamedTuple

from numba import uint64

from brandchoice.kernels.compiler import inlined, inner
from brandchoice.kernels.elementary import exp
from brandchoice.kernels.offers import Purchases
from brandchoice.kernels.vectors import Rows, Vector, every, from_row, larger


class Past(NamedTuple):
    shares: Rows  # (J) s
    slopes: Rows  # (J) q
    residuals: Rows  # (J) Σ u (y - p)


@inlined
def past_in(space: Rows, count: int) -> Past:
    return Past(space, from_row(space, count), from_row(space, 2 * count))


@inlined
def pair(row: int, column: int) -> int:
    """The place of (row, column), with column <= row, in a packed lower triangle."""
    return uint64(row) * (uint64(row) + uint64(1)) // uint64(2) + uint64(column)


@inner
def start_past(coef: Rows, count: int, kappa: Vector, past: Past) -> None:
    """The constants are the first `count` rows of coef."""
    top, total, mean = every(-1e300), every(0.0), every(0.0)
    for a in range(count):
        top = larger(top, kappa * coef[a])
    for a in range(count):
        odds = past.shares[a] = exp(kappa * coef[a] - top)
        total, mean = total + odds, mean + odds * coef[a]
    total = 1.0 / total
    for a in range(count):
        share = past.shares[a] = past.shares[a] * total
        past.slopes[a], past.residuals[a] = share * (coef[a] - mean * total), 0.0


@inlined
def pull_of_past(data: Purchases, i: int, coef: Rows) -> tuple[Vector, bool]:
    """u on occasion i, and whether any column reaches back before the data."""
    pull, reaches_back = every(0.0), False
    for k in range(data.omega.shape[1]):
        if data.omega[i, k] != 0.0:
            pull, reaches_back = pull + data.omega[i, k] * coef[data.brands + k], True
    return pull, reaches_back


@inlined
def past_scores(data: Purchases, i: int, p: Rows, pull: Vector, past: Past, score: Rows) -> None:
    at, mean = uint64(data.first[i]), every(0.0)
    for j in range(uint64(data.first[i + 1] - data.first[i])):
        a = data.alternative[at + j]
        past.residuals[a] -= pull * p[j]
        mean += p[j] * past.shares[a]
    own = data.alternative[at + uint64(data.chosen[i])]
    past.residuals[own] += pull
    for k in range(data.omega.shape[1]):
        if data.omega[i, k] != 0.0:
            score[data.brands + k] += data.omega[i, k] * (past.shares[own] - mean)


@inlined
def past_information(
    data: Purchases,
    i: int,
    p: Rows,
    pull: Vector,
    kappa: Vector,
    past: Past,
    scratch: Rows,
    information: Rows,
) -> None:
    """What s adds on one occasion. `scratch` has 2 W + K rows."""
    x, omega, curved, count, (shares, slopes, _) = data.x, data.omega, data.curved, data.brands, past
    at, size, c = uint64(data.first[i]), uint64(data.first[i + 1] - data.first[i]), uint64(data.chosen[i])
    both, own = count + len(curved), data.alternative[at + c]
    # The covariances of each brand's indicator with s and with q, and of each column with s.
    with_s, with_q, xs = scratch, from_row(scratch, size), from_row(scratch, 2 * size)
    mean_s, mean_q, ss, sq, qq = every(0.0), every(0.0), every(0.0), every(0.0), every(0.0)
    for j in range(size):
        a = data.alternative[at + j]
        mean_s, mean_q = mean_s + p[j] * shares[a], mean_q + p[j] * slopes[a]
    for j in range(size):
        a = data.alternative[at + j]
        with_s[j], with_q[j] = p[j] * (shares[a] - mean_s), p[j] * (slopes[a] - mean_q)
        scale = pull * (1.0 + pull * kappa * shares[a])
        information[pair(both, a)] += scale * with_s[j]
        information[pair(both + 1, a)] += scale * with_q[j]
    for j in range(size):
        a = data.alternative[at + j]
        ss, sq, qq = ss + with_s[j] * shares[a], sq + with_s[j] * slopes[a], qq + with_q[j] * slopes[a]
    information[pair(both, both)] += pull * pull * ss
    information[pair(both + 1, both)] += pull * pull * sq
    information[pair(both + 1, both + 1)] += pull * pull * qq
    for k in range(len(curved)):
        if not curved[k]:
            continue
        weight, along_s, along_q = omega[i, k], every(0.0), every(0.0)
        for j in range(size):
            along_s, along_q = along_s + x[at + j, k] * with_s[j], along_q + x[at + j, k] * with_q[j]
        xs[k], along_s = along_s, along_s + weight * ss
        information[pair(both, count + k)] += pull * along_s + weight * (mean_s - shares[own])
        information[pair(both + 1, count + k)] += pull * (along_q + weight * sq) + weight * (
            mean_q - slopes[own]
        )
        for other in range(k + 1):
            if curved[other] and (weight != 0.0 or omega[i, other] != 0.0):
                information[pair(count + k, count + other)] += weight * xs[other] + omega[i, other] * along_s
        for j in range(size if weight != 0.0 else uint64(0)):
            a = data.alternative[at + j]
            slope = kappa * shares[a]
            moved = with_s[j] + slope * (pull * with_s[j] + p[j] - (1.0 if j == c else 0.0))
            information[pair(count + k, a)] += weight * moved


@inner
def finish_scores(coef: Rows, count: int, both: int, kappa: Vector, past: Past, score: Rows) -> None:
    """From here on, `past.residuals` is the log-likelihood's gradient by κ a."""
    level, moment, rise = every(0.0), every(0.0), past.residuals
    for a in range(count):
        level += past.shares[a] * rise[a]
    for a in range(count):
        rise[a] = past.shares[a] * (rise[a] - level)
        score[a] += kappa * rise[a]
        moment += rise[a] * coef[a]
    score[both + 1] = moment


@inner
def finish_information(
    coef: Rows, count: int, both: int, kappa: Vector, past: Past, moment: Vector, information: Rows
) -> None:
    """Folds the column u s into the constants, and adds the softmax's curvature. `moment` is κ's score."""
    shares, rise, mean = past.shares, past.residuals, every(0.0)
    for a in range(count):
        mean += shares[a] * coef[a]
    for a in range(count):
        slope, apart, own = kappa * shares[a], coef[a] - mean, pair(both, a)
        for k in range(count, both):
            information[pair(k, a)] -= slope * information[pair(both, k)]
        folded = slope * (information[pair(both + 1, both)] - moment)
        information[pair(both + 1, a)] -= folded + rise[a] * (1.0 + kappa * apart)
        information[pair(both + 1, both + 1)] -= rise[a] * apart * apart
        information[pair(a, a)] -= kappa * kappa * rise[a]
        # What the block of constants loses is this row times κ s, plus its transpose.
        information[own] -= 0.5 * slope * information[pair(both, both)] + kappa * rise[a]
        lost = kappa * information[own]
        for other in range(a + 1):
            information[pair(a, other)] -= slope * information[pair(both, other)] + shares[other] * lost
