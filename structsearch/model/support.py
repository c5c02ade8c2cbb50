"""The support of the training rows: the combinations of input values for which a model has evidence.

Inputs are clipped to their observed ranges and standardized. A row is supported if it lies

- inside an ellipsoid, which bounds the Mahalanobis distance (leverage) of the numeric inputs; and
- in each `Neighborhood`, that is, near a prototype in a subspace of mutually dependent inputs. These describe
  curves, clusters and holes, and which numbers occur with which categories.

Each has two radii. `optimize` stays within the inner one, and `outside_range` marks rows beyond the outer one.
`support_fitting` estimates them. No training row is stored: see `microaggregation`.
"""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from structsearch.array_types import BoolArray, FloatArray, IndexArray
from structsearch.model.drift import find_unique_rows
from structsearch.stored_keys import SerializedDict

MAX_Z_SCORE = 4.0  # the ellipsoid clips larger values, so that one long tail does not determine its radius
CHUNK_ROWS = 2048
LEADING_PROTOTYPES = 24  # per neighborhood, tested first; most rows are near one of them
MIN_CONTRIBUTION = 0.3  # of the largest contribution to a violation, for an input to be named
MAX_DISTANCE = 3.0  # standard deviations
MISSING_CODE = 0xFFFF


@dataclass(frozen=True, eq=False)
class QuantizedRows:
    """Rows with 16 bits per cell: value = offset + step · code."""

    offsets: FloatArray
    steps: FloatArray
    codes: IndexArray  # (rows, columns)

    @classmethod
    def from_rows(cls, rows: FloatArray) -> QuantizedRows:
        """Integer columns, including category codes, are exact if their range has fewer than 65,535 values."""
        is_missing = np.isnan(rows)
        offsets = np.nan_to_num(np.fmin.reduce(rows))
        shifted = np.where(is_missing, 0.0, rows - offsets)
        steps = shifted.max(0) / (MISSING_CODE - 1)
        steps[(steps <= 1) & (shifted == shifted.round()).all(0)] = 1.0
        return cls(offsets, steps, np.where(is_missing, MISSING_CODE, (shifted / steps).round()).astype("<u2"))

    @cached_property
    def values(self) -> FloatArray:
        return np.where(self.codes == MISSING_CODE, np.nan, self.offsets + self.steps * self.codes)

    def to_dict(self) -> SerializedDict:
        return {"offsets": self.offsets, "steps": self.steps, "codes": base64.b64encode(self.codes.tobytes()).decode()}

    @classmethod
    def from_dict(cls, document: SerializedDict) -> QuantizedRows:
        offsets, steps = np.array(document["offsets"], float), np.array(document["steps"], float)
        return cls(offsets, steps, np.frombuffer(base64.b64decode(document["codes"]), "<u2").reshape(-1, len(steps)))


def compute_squared_distances(points: FloatArray, others: FloatArray) -> FloatArray:
    """Return the squared Euclidean distances, (points, others)."""
    distances = points @ (-2 * others.T)
    distances += (others**2).sum(1)
    distances += (points**2).sum(1)[:, None]
    return np.maximum(distances, 0, out=distances)


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    axes: IndexArray  # indices into `Support.columns`
    whitening: FloatArray  # (axes, axes); the norm of z @ whitening is the Mahalanobis distance
    inner_radius: float
    outer_radius: float

    def whiten(self, z: FloatArray) -> FloatArray:
        clipped: FloatArray = z.T[self.axes].clip(-MAX_Z_SCORE, MAX_Z_SCORE)
        if np.isnan(clipped).any():
            self._impute_values(clipped.T)
        return (self.whitening.T @ clipped).T

    def _impute_values(self, points: FloatArray) -> None:
        """Replace NaN by its conditional mean, which gives the Mahalanobis distance of the other axes alone."""
        precision = self.whitening @ self.whitening.T
        patterns, pattern_indices = find_unique_rows(np.isnan(points))
        points[np.isnan(points)] = 0
        gradients = points @ precision
        for index, is_missing in enumerate(patterns):
            cells = np.ix_(pattern_indices == index, is_missing)
            points[cells] = -np.linalg.solve(precision[is_missing][:, is_missing], gradients[cells].T).T

    def compute_distances(self, z: FloatArray) -> FloatArray:
        whitened = self.whiten(z)
        return np.sqrt(np.einsum("ij,ij->i", whitened, whitened))

    def describe_violations(self, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each axis's contribution, and the Euclidean distance to the inner surface by one Newton step."""
        whitened = self.whiten(z)
        distances = np.linalg.norm(whitened, axis=1)
        gradients = whitened @ self.whitening.T / distances[:, None]
        contributions = gradients**2 / (self.whitening**2).sum(1)
        return contributions, (distances - self.inner_radius) / np.linalg.norm(gradients, axis=1)


@dataclass(frozen=True, eq=False)
class Neighborhood:
    axes: IndexArray  # indices into `Support.columns`
    prototypes: QuantizedRows  # standardized cluster means; those near the most training rows come first
    inner_radius: float
    outer_radius: float

    def compute_distances(self, z: FloatArray) -> FloatArray:
        points = np.ones((len(self.axes) + 1, len(z)))
        points[:-1] = z.T[self.axes]
        squares: FloatArray = (self._distance_matrix @ points).min(0) + (points[:-1] ** 2).sum(0)
        return np.sqrt(squares.clip(0))

    @cached_property
    def _distance_matrix(self) -> FloatArray:
        """Maps (z, 1) to distance² − |z|² for every prototype."""
        prototypes = self.prototypes.values
        return np.column_stack([-2 * prototypes, (prototypes**2).sum(1)])

    def describe_violations(self, z: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each axis's contribution, and the Euclidean distance to the inner surface."""
        points, prototypes = z[:, self.axes], self.prototypes.values
        contributions = (points - prototypes[compute_squared_distances(points, prototypes).argmin(1)]) ** 2
        return contributions, np.sqrt(contributions.sum(1)) - self.inner_radius


@dataclass(frozen=True, eq=False)
class Violations:
    """The rows that lie outside the support."""

    row_indices: IndexArray
    input_mask: BoolArray  # (len(row_indices), inputs): the inputs whose combination is unsupported
    distances: FloatArray  # from the support, in standard deviations


@dataclass(frozen=True, eq=False)
class Support:
    reference: QuantizedRows  # synthetic rows like the training rows, with every column that a network may read
    columns: IndexArray  # the inputs that the ellipsoid and the neighborhoods constrain
    scaling: FloatArray  # (4, columns): minimum, maximum, center and scale
    ellipsoid: Ellipsoid | None
    neighborhoods: tuple[Neighborhood, ...]

    @property
    def reference_rows(self) -> FloatArray:
        return self.reference.values

    @cached_property
    def constraints(self) -> tuple[Ellipsoid | Neighborhood, ...]:
        return (self.ellipsoid, *self.neighborhoods) if self.ellipsoid else self.neighborhoods

    def standardize(self, x: FloatArray) -> FloatArray:
        minimum, maximum, center, scale = self._scaling_columns
        z = np.maximum(x.T[self.columns], minimum)  # transposed, since NumPy is faster along the longer axis
        np.minimum(z, maximum, out=z)
        z -= center
        z /= scale
        return z.T

    @cached_property
    def _scaling_columns(self) -> tuple[FloatArray, ...]:
        return tuple(self.scaling[:, :, None])

    def compute_excess(self, x: FloatArray) -> FloatArray:
        """Return distance / inner radius − 1, (rows, constraints). No value of a supported row is positive."""
        z = self.standardize(x)
        excess = [constraint.compute_distances(z) / constraint.inner_radius - 1 for constraint in self.constraints]
        return np.array(excess).reshape(len(excess), len(x)).T

    def find_violations(self, x: FloatArray, input_count: int) -> Violations | None:
        """Return None if every row is supported. A neighborhood is skipped for a row that lacks one of its inputs."""
        violations = [
            (start + rows, constraint.axes, *constraint.describe_violations(z))
            for start in range(0, len(x) if self.constraints else 0, CHUNK_ROWS)
            for constraint, rows, z in self._find_violating_rows(self.standardize(x[start : start + CHUNK_ROWS]))
        ]
        if not violations:
            return None
        all_indices = np.unique(np.concatenate([rows for rows, *_ in violations]))
        input_mask, distances = np.zeros((len(all_indices), input_count), bool), np.zeros(len(all_indices))
        for rows, axes, contributions, constraint_distances in violations:
            indices = np.searchsorted(all_indices, rows)
            second_largest, largest = np.sort(contributions, axis=1)[:, -2:].T
            threshold = np.minimum(MIN_CONTRIBUTION * largest, second_largest)
            input_mask[indices[:, None], self.columns[axes]] |= contributions >= threshold[:, None]
            distances[indices] = np.maximum(distances[indices], np.minimum(constraint_distances, MAX_DISTANCE))
        return Violations(all_indices, input_mask, distances)

    def _find_violating_rows(self, z: FloatArray) -> Iterator[tuple[Ellipsoid | Neighborhood, IndexArray, FloatArray]]:
        if self.ellipsoid:
            rows = (self.ellipsoid.compute_distances(z) > self.ellipsoid.outer_radius).nonzero()[0]
            if len(rows):
                yield self.ellipsoid, rows, z[rows]
        if not self.neighborhoods:
            return
        features = np.ones((2 * z.shape[1] + 1, len(z)), np.float32)
        values, squares = features[: z.shape[1]], features[z.shape[1] : -1]
        values[:] = z.T
        np.square(values, out=squares)
        if (is_missing := np.isnan(values)).any():
            values[is_missing], squares[is_missing] = 0, -1e9  # passes every neighborhood that has this axis
        is_candidate = (self._screening_matrix @ features).reshape(-1, LEADING_PROTOTYPES, len(z)).min(1) > 0
        for index in is_candidate.any(1).nonzero()[0].tolist():
            neighborhood, rows = self.neighborhoods[index], is_candidate[index].nonzero()[0]
            rows = rows[neighborhood.compute_distances(z[rows]) > neighborhood.outer_radius]
            if len(rows):
                yield neighborhood, rows, z[rows]

    @cached_property
    def _screening_matrix(self) -> FloatArray:
        """Maps (z, z², 1) to distance² − outer radius² for the leading prototypes of every neighborhood."""
        width = len(self.columns)
        matrix = np.zeros((len(self.neighborhoods), LEADING_PROTOTYPES, 2 * width + 1), np.float32)
        for block, neighborhood in zip(matrix, self.neighborhoods, strict=True):
            prototypes = np.resize(neighborhood.prototypes.values, (LEADING_PROTOTYPES, len(neighborhood.axes)))
            block[:, neighborhood.axes] = -2 * prototypes
            block[:, width + neighborhood.axes] = 1
            block[:, -1] = (prototypes**2).sum(1) - neighborhood.outer_radius**2
        return matrix.reshape(-1, 2 * width + 1)

    def to_dict(self) -> SerializedDict:
        def describe_constraint(constraint: Ellipsoid | Neighborhood) -> SerializedDict:
            return {
                "axes": constraint.axes,
                "inner_radius": constraint.inner_radius,
                "outer_radius": constraint.outer_radius,
            }

        ellipsoid = self.ellipsoid
        return {
            "reference_rows": self.reference.to_dict(),
            "columns": self.columns,
            "scaling": self.scaling,
            "ellipsoid": ellipsoid and describe_constraint(ellipsoid) | {"whitening": ellipsoid.whitening},
            "neighborhoods": [
                describe_constraint(neighborhood) | {"prototypes": neighborhood.prototypes.to_dict()}
                for neighborhood in self.neighborhoods
            ],
        }

    @classmethod
    def from_dict(cls, document: SerializedDict) -> Support:
        def parse_constraint(kind: Any, fields: SerializedDict, geometry: Any) -> Any:
            return kind(np.array(fields["axes"], int), geometry, fields["inner_radius"], fields["outer_radius"])

        ellipsoid = document["ellipsoid"]
        return cls(
            QuantizedRows.from_dict(document["reference_rows"]),
            np.array(document["columns"], int),
            np.array(document["scaling"], float).reshape(4, -1),
            ellipsoid and parse_constraint(Ellipsoid, ellipsoid, np.array(ellipsoid["whitening"], float)),
            tuple(
                parse_constraint(Neighborhood, fields, QuantizedRows.from_dict(fields["prototypes"]))
                for fields in document["neighborhoods"]
            ),
        )
