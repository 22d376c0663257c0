"""The Monte Carlo error of an average over correlated draws."""

import numpy as np


def variance_of_mean(
    terms: np.ndarray, weights: np.ndarray, chain: np.ndarray, position: np.ndarray
) -> np.ndarray:
    """The variance of the weighted mean of ``terms`` over their last axis, by batch means.

    Each chain is cut into runs of about the square root of the number of draws, and the runs are
    taken as independent. Draws may come in any order; those without weight are ignored. A single
    draw is a fixed point, and has variance zero.
    """
    order = np.lexsort((position, chain))
    order = order[weights[order] > 0]
    if len(order) == 1:
        return np.zeros(terms.shape[:-1])
    if not np.array_equal(order, np.arange(len(weights))):
        terms = terms[..., order]
    shares = weights[order] / weights.sum()
    starts = _batch_starts(chain[order])
    residuals = terms - (terms @ shares)[..., None]
    residuals *= shares
    sums = np.add.reduceat(residuals, starts, axis=-1)
    # Centring on the estimated mean uses up this share of the variance: 1/n for n equal batches.
    used = np.square(np.add.reduceat(shares, starts)).sum()
    return np.square(sums).sum(axis=-1) / max(1 - used, np.finfo(float).eps)


def _batch_starts(chain: np.ndarray) -> np.ndarray:
    """Where each batch begins, in draws that are sorted by chain."""
    _, firsts, lengths = np.unique(chain, return_index=True, return_counts=True)
    counts = np.ceil(lengths / np.sqrt(len(chain))).astype(int)
    return np.concatenate(
        [first + np.arange(k) * n // k for first, n, k in zip(firsts, lengths, counts, strict=True)]
    )
