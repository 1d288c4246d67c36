"""Predictive utility: the percentage of a target's loss that one source's features remove.

On the first 70% of origins a ridge predicts the target from its own features X, and also regresses the source's
features S on X. A second ridge, without intercept, predicts what the first left over from the residual S - XB. The
last 30% of origins score both.

Every pair's fit is a function of Gram matrices, so all pairs cost a few large products. Each channel's features are
first rotated to be uncorrelated: a ridge is blind to rotation, and X'X and S'S become diagonal.

An origin whose label is filled takes no part in fitting or scoring that label. What it added to the Gram matrices is
taken out again, so each such label has a B of its own.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stresscast_channels.data.features import FEATURES, RIDGE_PENALTY, fit_ridge
from stresscast_channels.measures.estimates import percent, score_weights
from stresscast_domain.arrays import Floats, Integers

CORRECTION_PENALTY = 1e-2
_TARGETS_AT_ONCE = 128

# In subscripts, a and b are a target's features, c and d a source's; l is a label, t a target, s a source, n an origin.


@dataclass(frozen=True, eq=False)
class _Corrections:
    residuals: Floats  # [l, t, scoring origin], of the target's own model
    projections: Floats  # [a, c, t, s], the B of S - XB
    weights: Floats  # [c, l, t, s]


@dataclass(frozen=True, eq=False)
class _Grams:
    """One target's Gram matrices over the origins at which each label was observed. X ends with a constant."""

    own: Floats  # [l, a, b], X'X
    between: Floats  # [l, a, c, s], X'S
    sources: Floats  # [l, c, d, s], S'S


@dataclass(frozen=True, eq=False)
class _ObservedCorrections:
    """One target's corrections Sw - XBw, fitted on its observed labels. X ends with a constant."""

    weights: Floats  # [l, c, s], w
    through_own: Floats  # [l, a, s], Bw


class ResidualisedRidge:
    """Fits every source's correction to each of `targets`, given `features[channel, feature, origin]`."""

    def __init__(self, features: Floats, targets: Integers) -> None:
        channels, _, origins = features.shape
        self._targets = targets
        self._cut = origins * 7 // 10
        centred = features - features[..., : self._cut].mean(axis=-1, keepdims=True)
        fitting = centred[..., : self._cut]
        spreads, rotations = np.linalg.eigh(fitting @ fitting.swapaxes(-1, -2))
        self._spreads: Floats = np.maximum(spreads.T, 0)  # [c, s]
        self._features = np.empty((FEATURES, channels, origins))
        np.matmul(rotations.swapaxes(-1, -2), centred, out=self._features.transpose(1, 0, 2))
        del centred, fitting

        flat = self._features.reshape(-1, origins)
        self._fitting, self._scoring = flat[:, : self._cut], flat[:, self._cut :]
        # A matrix times its own transpose costs half, so every channel as a target is worth recognising.
        own = flat if np.array_equal(targets, np.arange(channels)) else self._features[:, targets].reshape(-1, origins)
        self._fitting_gram = self._by_pair(own[:, : self._cut] @ self._fitting.T)
        self._scoring_gram = self._by_pair(own[:, self._cut :] @ self._scoring.T)
        scoring = self._features[..., self._cut :].transpose(1, 0, 2)
        self._scoring_spreads: Floats = np.ascontiguousarray(
            (scoring @ scoring.swapaxes(-1, -2)).transpose(1, 2, 0)
        )  # [c, d, s]
        self._scoring_sums: Floats = scoring.sum(axis=-1).T  # [c, s]

    def squared_errors(self, positions: slice, labels: Floats, filled: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """Own-history MSE `[l, t]` and each source's saving `[l, t, s]`, for `labels[l, t, n]` of these targets."""
        if filled.any():
            return self._observed_squared_errors(positions, labels, filled)
        fit = self._correct(positions, labels)
        own = self._scoring_spreads[..., self._targets[positions]]
        between = self._scoring_gram[:, :, positions]
        explained = np.einsum("abt,bdts->adts", own, fit.projections) - between
        gram = np.einsum("acts,adts->cdts", fit.projections, explained)
        gram -= np.einsum("acts,adts->cdts", between, fit.projections)
        gram += self._scoring_spreads[:, :, None]
        products = self._residual_products(positions, self._scoring, fit.residuals, fit.projections)
        pull = 2 * products - np.einsum("cdts,dlts->clts", gram, fit.weights)
        savings = np.einsum("clts,clts->lts", fit.weights, pull)
        scored = fit.residuals.shape[-1]
        return np.square(fit.residuals).sum(axis=-1) / scored, savings / scored

    def absolute_errors(self, position: int, labels: Floats, filled: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """Own-history MAE `[l]` and each source's saving `[l, s]`, for `labels[l, n]` of one target."""
        one = slice(position, position + 1)
        scoring = self._features[..., self._cut :]
        if filled.any():
            left_over = self._observed_residuals(one, labels[:, None], filled[:, None])[:, 0]
            refit = self._observed_corrections(position, left_over, left_over[:, : self._cut] @ self._fitting.T, filled)
            history = self._own_with_constant(position)[:, None, self._cut :]
            inputs = np.concatenate([scoring, history.repeat(scoring.shape[1], axis=1)])
            fitted = np.concatenate([refit.weights, -refit.through_own], axis=1).transpose(2, 0, 1)
            left_over = left_over[:, self._cut :]
        else:
            fit = self._correct(one, labels[:, None])
            inputs = scoring - np.einsum("acs,an->csn", fit.projections[:, :, 0], scoring[:, self._targets[position]])
            fitted, left_over = fit.weights[:, :, 0].T, fit.residuals[:, 0]
        # This loss has no shortcut, so it is summed in single precision, in pieces that stay in the cache.
        sources = inputs.transpose(1, 0, 2).astype(np.float32)
        weights = np.ascontiguousarray(fitted, dtype=np.float32)
        residuals = left_over.astype(np.float32)
        mean = np.full(residuals.shape[1], 1 / residuals.shape[1], dtype=np.float32)
        scored = score_weights(filled := filled[:, self._cut :])
        savings = np.empty((len(labels), len(sources)))
        for start in range(0, len(labels), 32):
            piece = slice(start, start + 32)
            kept = scored[piece].astype(np.float32) if filled[piece].any() else None
            own = np.abs(residuals[piece] * scored[piece]).astype(np.float32) @ mean
            for source in range(len(sources)):
                errors = weights[source, piece] @ sources[source]
                errors -= residuals[piece]
                if kept is not None:
                    errors *= kept
                savings[piece, source] = own - np.abs(errors, out=errors) @ mean
        return np.abs(left_over * scored).mean(axis=-1), savings

    def _by_pair(self, gram: Floats) -> Floats:
        """`[a, c, t, s]`."""
        return gram.reshape(FEATURES, len(self._targets), FEATURES, -1).transpose(0, 2, 1, 3)

    def _correct(self, positions: slice, labels: Floats) -> _Corrections:
        targets = self._targets[positions]
        own = self._features[:, targets].transpose(1, 0, 2)  # [t, a, n]
        inverse = 1 / (self._spreads[:, targets] + RIDGE_PENALTY)  # [a, t]
        residuals = labels - labels[..., : self._cut].mean(axis=-1, keepdims=True)
        by_target = residuals.transpose(1, 0, 2)
        by_target -= (by_target[..., : self._cut] @ own[..., : self._cut].swapaxes(-1, -2) * inverse.T[:, None]) @ own

        between = self._fitting_gram[:, :, positions]
        projections = between * inverse[:, None, :, None]
        # (S - XB)'(S - XB) = S'S - B'(X'S + λB), since X'X B = X'S - λB.
        gram = -np.einsum("acts,adts->cdts", projections, between + RIDGE_PENALTY * projections)
        for feature in range(FEATURES):
            gram[feature, feature] += self._spreads[feature] + CORRECTION_PENALTY
        products = self._residual_products(positions, self._fitting, residuals[..., : self._cut], projections)
        return _Corrections(residuals[..., self._cut :], projections, _solve_in_place(gram, products))

    def _residual_products(self, positions: slice, sources: Floats, residuals: Floats, projections: Floats) -> Floats:
        """(S - XB)'r as `[c, l, t, s]`."""
        labels, targets, origins = residuals.shape
        flat = residuals.reshape(-1, origins) @ sources.T
        products = flat.reshape(labels, targets, FEATURES, -1).transpose(2, 0, 1, 3)
        own = products[:, :, np.arange(targets), self._targets[positions]]
        return np.asarray(products - np.einsum("acts,alt->clts", projections, own))

    def _observed_squared_errors(
        self, positions: slice, labels: Floats, filled: NDArray[np.bool_]
    ) -> tuple[Floats, Floats]:
        """`squared_errors` where some labels are filled."""
        residuals = self._observed_residuals(positions, labels, filled)
        flat = residuals.reshape(-1, residuals.shape[-1])
        fitting = (flat[:, : self._cut] @ self._fitting.T).reshape(*labels.shape[:2], -1)
        scoring = (flat[:, self._cut :] @ self._scoring.T).reshape(*labels.shape[:2], FEATURES, -1)
        savings = np.empty((*labels.shape[:2], scoring.shape[-1]))
        for row, position in enumerate(range(len(self._targets))[positions]):
            fit = self._observed_corrections(position, residuals[:, row], fitting[:, row], filled[:, row])
            grams = self._observed_grams(position, filled[:, row], scoring=True)
            own = residuals[:, row, self._cut :] @ self._own_with_constant(position)[:, self._cut :].T
            # The saving is 2r'v - v'v for the correction v = Sw - XBw.
            pull = 2 * scoring[:, row] - np.einsum("lcds,lds->lcs", grams.sources, fit.weights)
            push = 2 * (own[..., None] - np.einsum("lacs,lcs->las", grams.between, fit.weights))
            push += grams.own @ fit.through_own
            savings[:, row] = (fit.weights * pull).sum(axis=1) - (fit.through_own * push).sum(axis=1)
        scored = np.maximum((~filled[..., self._cut :]).sum(axis=-1), 1)
        return np.square(residuals[..., self._cut :]).sum(axis=-1) / scored, savings / scored[..., None]

    def _observed_residuals(self, positions: slice, labels: Floats, filled: NDArray[np.bool_]) -> Floats:
        """What each target's own model leaves over, `[l, t, n]` at every origin, and zero where a label is filled."""
        residuals = np.empty(labels.shape)
        for row, target in enumerate(self._targets[positions]):
            own, fitting = self._features[:, target], np.s_[:, row, : self._cut]
            weights, intercept = fit_ridge(own[:, : self._cut], labels[fitting].T, filled[fitting].T)
            residuals[:, row] = np.where(filled[:, row], 0, labels[:, row] - weights.T @ own - intercept[:, None])
        return residuals

    def _observed_corrections(
        self, position: int, residuals: Floats, products: Floats, filled: NDArray[np.bool_]
    ) -> _ObservedCorrections:
        """Fit one target's `residuals[l, n]`, given their `products[l, (c, s)]` S'r over the fitting origins."""
        grams = self._observed_grams(position, filled, scoring=False)
        penalties = np.append(np.full(FEATURES, RIDGE_PENALTY), 0)
        between = grams.between.reshape(len(filled), FEATURES + 1, -1)
        projections = np.linalg.solve(grams.own + np.diag(penalties), between).reshape(grams.between.shape)
        explained = np.einsum("lacs,lads->lcds", projections, grams.between + penalties[:, None, None] * projections)
        gram = grams.sources - explained + CORRECTION_PENALTY * np.eye(FEATURES)[..., None]
        own = residuals[:, : self._cut] @ self._own_with_constant(position)[:, : self._cut].T
        sides = products.reshape(len(filled), FEATURES, -1) - np.einsum("lacs,la->lcs", projections, own)
        weights = _solve_in_place(gram.transpose(1, 2, 0, 3), sides.swapaxes(0, 1)).swapaxes(0, 1)
        return _ObservedCorrections(weights, np.einsum("lacs,lcs->las", projections, weights))

    def _observed_grams(self, position: int, filled: NDArray[np.bool_], *, scoring: bool) -> _Grams:
        """Over the scoring origins or else the fitting ones, without those where `filled[l, n]`."""
        if scoring:
            origins, gram, sums = slice(self._cut, None), self._scoring_gram, self._scoring_sums
            spreads = self._scoring_spreads
        else:
            origins, gram, sums = slice(self._cut), self._fitting_gram, np.zeros(self._spreads.shape)
            spreads = np.eye(FEATURES)[..., None] * self._spreads
        features, history = self._features[..., origins], self._own_with_constant(position)[:, origins]
        filled = filled[:, origins]
        own = (history @ history.T)[None].repeat(len(filled), axis=0)
        between = np.concatenate([gram[:, :, position], sums[None]])[None].repeat(len(filled), axis=0)
        sources = spreads[None].repeat(len(filled), axis=0)
        for label in np.flatnonzero(filled.any(axis=1)):
            at = np.flatnonzero(filled[label])
            gone, own_gone = features[..., at], history[:, at]
            own[label] -= own_gone @ own_gone.T
            between[label] -= (gone @ own_gone.T).transpose(2, 0, 1)
            sources[label] -= np.einsum("csn,dsn->cds", gone, gone)
        own[:, -1, -1] = np.maximum(own[:, -1, -1], 1)  # Keeps a label that was never observed solvable.
        return _Grams(own, between, sources)

    def _own_with_constant(self, position: int) -> Floats:
        """`[a, n]`."""
        return np.vstack([self._features[:, self._targets[position]], np.ones(self._features.shape[-1])])


def _solve_in_place(matrices: Floats, sides: Floats) -> Floats:
    """Solve positive definite `matrices[c, d, ...]` for `sides[c, l, ...]`, all at once, unlike LAPACK."""
    for pivot in range(FEATURES):
        for row in range(pivot + 1, FEATURES):
            factor = matrices[pivot, row] / matrices[pivot, pivot]
            matrices[row, row:] -= factor * matrices[pivot, row:]
            sides[row] -= factor * sides[pivot]
    for pivot in reversed(range(FEATURES)):
        for later in range(pivot + 1, FEATURES):
            sides[pivot] -= matrices[pivot, later] * sides[later]
        sides[pivot] /= matrices[pivot, pivot]
    return sides


def endpoint_utility(features: Floats, labels: Floats, targets: Integers, filled: NDArray[np.bool_]) -> Floats:
    """`[horizon, target, source]` from `labels[horizon, target, origin]`; NaN where the source is the target."""
    ridge = ResidualisedRidge(features, targets)
    utility = np.empty((len(labels), len(targets), len(features)))
    for start in range(0, len(targets), _TARGETS_AT_ONCE):
        positions = slice(start, start + _TARGETS_AT_ONCE)
        own, savings = ridge.squared_errors(positions, labels[:, positions], filled[:, positions])
        utility[:, positions] = percent(savings, own[..., None])
    utility[:, np.arange(len(targets)), targets] = np.nan
    return utility


@dataclass(frozen=True, eq=False)
class LeadUtility:
    """Own-history losses `[lead, target, 1]` and each source's savings `[lead, target, source]`."""

    own_squared: Floats
    saved_squared: Floats
    own_absolute: Floats
    saved_absolute: Floats

    def at_offset(self, offset: int) -> Floats:
        """The percentage `[target, source]` of the squared error at one lead that each source removes."""
        return percent(self.saved_squared[offset - 1], self.own_squared[offset - 1])

    def mse(self, horizon: int) -> Floats:
        """The same for the mean squared error over the leads up to `horizon`."""
        return percent(self.saved_squared[:horizon].mean(axis=0), self.own_squared[:horizon].mean(axis=0))

    def mae(self, horizon: int) -> Floats:
        """The same for the mean absolute error."""
        return percent(self.saved_absolute[:horizon].mean(axis=0), self.own_absolute[:horizon].mean(axis=0))


def lead_utility(
    features: Floats, values: Floats, origins: Integers, targets: Integers, leads: int, filled: NDArray[np.bool_]
) -> LeadUtility:
    """Utility at every lead. The columns of `values[row, channel]` are the channels of `features`."""
    ridge = ResidualisedRidge(features, targets)
    own_squared, own_absolute = np.empty((2, leads, len(targets), 1))
    saved_squared, saved_absolute = np.empty((2, leads, len(targets), len(features)))
    rows = np.arange(leads)[:, None] + origins
    for position, target in enumerate(targets):
        labels, unscored = (np.ascontiguousarray(cells[:, target])[rows] for cells in (values, filled))
        one = slice(position, position + 1)
        own_squared[:, position], saved_squared[:, one] = ridge.squared_errors(one, labels[:, None], unscored[:, None])
        own_absolute[:, position, 0], saved_absolute[:, position] = ridge.absolute_errors(position, labels, unscored)
    return LeadUtility(own_squared, saved_squared, own_absolute, saved_absolute)
