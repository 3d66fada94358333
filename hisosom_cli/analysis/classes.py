"""Gives calibrated probabilities of classes: those of the label, or of a categorical column.

Linear discriminant analysis is best where rows are few or wide, and the votes of the nearest rows
where the classes are not convex. Their log probabilities are added with weights that
cross-validation finds, which also makes the result as sure as it deserves to be.
"""

import numpy as np

from hisosom_cli.analysis.gaussian import estimate_covariance, impute
from hisosom_cli.analysis.sample import find_stretches, known_mean, sample_of
from hisosom_cli.errors import InputError
from hisosom_cli.hierarchy.tree import Tree
from hisosom_cli.neighbors.search import NodeIndex
from hisosom_cli.preprocess.cells import product
from hisosom_cli.preprocess.facts import Reference
from hisosom_cli.preprocess.scaling import Transforms

VOTERS = 64  # the nearest so many rows vote; the broad kernel has faded by then
SHARPNESS = (2.0, 6.0)  # of a broad and a narrow kernel, between which the weights choose
PRIOR_VOTE = 0.1  # the classes' overall shares vote with this weight, so that none gets 0
FOLDS = 5  # the weights hardly depend on the last fifth of the rows
TRIAL_ROWS = 600  # of each fold; 3,000 in all fix four weights well
TRIAL_CELLS = 1 << 18  # of a fold's rows by the classes, to bound the memory where those are many
START = np.array([0.0, 0.2, 0.4, 0.4])  # the weights' prior: about a mean of the three estimates
BLANK = 0.4  # gaps make the estimates too sure, so the weights are fitted again with so many
STEPS = 30  # of Newton's method, of which a failed one is tried again at half the length
FARTHEST = 1e6  # in standard deviations; a cell that is farther out says no more


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


class ClassEvidence:
    """Fits the estimates to rows `x` (n, d), which have `shares` (n, classes) of the classes."""

    def __init__(self, x: np.ndarray, shares: np.ndarray, weight: np.ndarray) -> None:
        self.votes = shares * (weight / weight.mean())[:, None]
        self.prior = (self.votes.sum(axis=0) + 1 / shares.shape[1]) / (len(x) + 1)
        self.centre = known_mean(x)
        variance = known_mean(np.square(x - self.centre))
        # Nearly constant columns, such as corner pixels, are not worth magnifying.
        self.spread = np.sqrt(variance + 0.1 * (variance.mean() or 1.0))
        x = np.ascontiguousarray((x - self.centre) / self.spread)
        self.precision = np.linalg.inv(estimate_covariance(np.nan_to_num(x), 1))
        x = impute(x, self.precision)
        means = shares.T @ x / (shares.sum(axis=0)[:, None] + 1)
        self.slopes = np.linalg.solve(estimate_covariance(x - shares @ means, 1), means.T)
        self.intercepts = np.log(self.prior) - (means.T * self.slopes).sum(axis=0) / 2
        self.index = NodeIndex((x * self.spread / self.spread.max()).astype(np.float32))

    def weigh(self, rows: np.ndarray) -> np.ndarray:
        """Return log probabilities (4, n, classes): the prior, the linear one and two votes."""
        rows = np.ascontiguousarray(((rows - self.centre) / self.spread).clip(-FARTHEST, FARTHEST))
        linear = _log_softmax(product(impute(rows, self.precision), self.slopes) + self.intercepts)
        near, distance = self.index.nearest(rows * self.spread / self.spread.max(), VOTERS)
        beyond = np.square(distance) - np.square(distance[:, :1])
        beyond /= beyond.mean(axis=1, keepdims=True) + 1e-300
        kernels = np.exp(-np.multiply.outer(SHARPNESS, beyond))
        votes = PRIOR_VOTE * self.prior
        for rank in range(near.shape[1]):
            votes = votes + kernels[:, :, rank, None] * self.votes[near[:, rank]]
        return np.array([np.log(self.prior) + 0 * linear, linear, *_log_softmax(np.log(votes))])


def _combine(weights: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """Return log probabilities from `weights` (4,), or from each row's own (4, n)."""
    return _log_softmax((weights.reshape(len(weights), -1, 1) * evidence).sum(axis=0))


def _fit_weights(evidence: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Minimise the log loss against `truth` (n, classes), plus a unit Gaussian prior at START."""
    weights, step, least = START, 0 * START, np.inf
    for _ in range(STEPS):
        tried = weights + step
        logs = _combine(tried, evidence)
        if (loss := np.square(tried - START).sum() / 2 - (truth * logs).sum()) >= least:
            step /= 2
            continue
        weights, least, p = tried, loss, np.exp(logs)
        centred = (evidence - (evidence * p).sum(axis=2, keepdims=True)).reshape(len(START), -1)
        curvature = centred * (p * truth.sum(axis=1, keepdims=True)).ravel() @ centred.T
        slope = centred @ truth.ravel() - (weights - START)
        step = np.linalg.solve(curvature + np.eye(len(START)), slope)
    return weights


class Classifier:
    """Predicts classes from the scaled `columns`, and learns from the rows of `sample`.

    `shares` (n, classes) says which class each of those rows has, or is NaN where that is unknown.
    """

    def __init__(self, sample: Reference, shares: np.ndarray, columns: np.ndarray) -> None:
        self.columns, sample = columns, sample._replace(x=sample.x[:, columns])
        usable = np.flatnonzero(~np.isnan(shares[:, 0]) & ~np.isnan(sample.x).all(axis=1))
        sample, shares = sample.take(usable), shares[usable]
        self.weights = np.array([START, START])  # for whole rows, and for those that lack BLANK
        self.overall = (shares.sum(axis=0) + 1e-9) / (shares.sum() + 1e-9 * shares.shape[1])
        self.evidence = ClassEvidence(sample.x, shares, sample.weight) if len(usable) else None
        self.usual_gaps = np.isnan(sample.x).sum() / max(1, sample.x.size)
        if len(usable) < FOLDS:
            return
        stretches = find_stretches(sample, FOLDS)
        fold = np.arange(len(usable)) % FOLDS if stretches is None else stretches
        most = min(TRIAL_ROWS, TRIAL_CELLS // shares.shape[1])
        draws = np.random.default_rng(0).random(sample.x.shape) + np.isnan(sample.x)
        hidden = (draws < BLANK) & (draws > draws.min(axis=1, keepdims=True))  # one cell stays
        asked, trials = [np.flatnonzero(fold == each)[:most] for each in range(FOLDS)], []
        for each, at in enumerate(asked):
            kept, rows = fold != each, sample.x[at]
            fitted = ClassEvidence(sample.x[kept], shares[kept], sample.weight[kept])
            trials.append([fitted.weigh(rows), fitted.weigh(np.where(hidden[at], np.nan, rows))])
        truth = (shares * sample.weight[:, None])[np.concatenate(asked)]
        self.weights = np.array([_fit_weights(each, truth) for each in np.concatenate(trials, 2)])

    def predict(self, rows: np.ndarray) -> np.ndarray:
        """Return probabilities (n, classes). A row with nothing known gets the overall shares."""
        rows = rows[:, self.columns]
        out, gaps = np.tile(self.overall, (len(rows), 1)), np.isnan(rows)
        if self.evidence and (known := ~gaps.all(axis=1)).any():
            blank = (gaps[known].mean(axis=1) - self.usual_gaps) / (1 - self.usual_gaps)
            weights = [np.interp(blank, [0, BLANK], ends) for ends in self.weights.T]
            out[known] = np.exp(_combine(np.array(weights), self.evidence.weigh(rows[known])))
        return out


def fit_label_classifier(tree: Tree, reference: Reference | None, classes: int) -> Classifier:
    """Fit the classifier of the label, which has so many `classes`."""
    if not classes:
        raise InputError(
            "The model has no label to give probabilities for. Train with data.label.", "data.label"
        )
    if reference is None or not len(reference.label):
        raise InputError(
            "Probabilities need the model's sample of labelled rows, which is not in a model of "
            "release 0.2.0 or earlier, or in one that was exported without its rows. Train again."
        )
    sample = sample_of(tree, reference)
    label = sample.label[:, None]
    shares = np.where(label < 0, np.nan, label == np.arange(classes))
    return Classifier(sample, shares, np.arange(sample.x.shape[1]))


def fit_category_classifier(
    tree: Tree, reference: Reference | None, transforms: Transforms, column: int
) -> Classifier:
    """Fit the classifier of the user's categorical `column`, from all the other columns."""
    sample = sample_of(tree, reference)
    shares = transforms.category_shares(sample.x, column)
    return Classifier(sample, shares, np.flatnonzero(transforms.sources != column))
