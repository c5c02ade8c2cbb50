// Predictions, intervals and the support, as `structsearch.model` computes them. A row is an array of the inputs'
// numbers or category codes, with NaN for a masked one.

import { ACTIVATIONS, FEATURES } from "./profiler_formulas.js";

export const clamp = (value, low, high) => Math.min(Math.max(value, low ?? -Infinity), high ?? Infinity);
export const sumValues = (values) => values.reduce((sum, value) => sum + value, 0);
export const computeDot = (left, right) => left.reduce((sum, value, index) => sum + value * right[index], 0);
const wrapAngle = (value, { start, period }) => start + ((((value - start) % period) + period) % period);
export const subtractAngles = (minuend, subtrahend, { period }) => wrapAngle(minuend - subtrahend, { start: -period / 2, period });

/** Return the function from a row to the network's outputs. */
function createPredictor({ features, blocks }) {
  const layers = blocks.map(({ activation, ends, sources, weights, bias }) =>
    ({ activate: ACTIVATIONS[activation], ends, sources: Int32Array.from(sources), weights: Float64Array.from(weights), bias }));
  const nodes = new Float64Array(features.length + sumValues(blocks.map(({ bias }) => bias.length)));
  return (row) => {
    let node = 0;
    for (const { column, kind, center, width, scale, offset } of features) {
      const missingValue = kind === "gap" ? scale + offset : 0;
      nodes[node++] = Number.isNaN(row[column]) ? missingValue : scale * FEATURES[kind]((row[column] - center) / width) + offset;
    }
    for (const { activate, ends, sources, weights, bias } of layers) {
      for (let unit = 0, index = 0; unit < bias.length; unit++) {
        let sum = bias[unit];
        for (const end = ends[unit]; index < end; index++) sum += weights[index] * nodes[sources[index]];
        nodes[node++] = activate(sum);
      }
    }
    return Array.from(nodes.subarray(-layers.at(-1).bias.length));
  };
}

/** Return the distance from the center, and a function for each axis's contribution and the distance to the inner surface. */
function measureEllipsoid({ whitening, inner_radius: radius }, point, maxZScore) {
  const whitened = new Float64Array(point.length);
  point.forEach((value, axis) => {
    const [clipped, weights] = [clamp(value, -maxZScore, maxZScore), whitening[axis]];
    for (let index = 0; index < weights.length; index++) whitened[index] += clipped * weights[index];
  });
  const distance = Math.hypot(...whitened);
  function describeViolation() {
    const gradient = whitening.map((weights) => computeDot(weights, whitened) / distance);
    return [gradient.map((slope, axis) => slope ** 2 / computeDot(whitening[axis], whitening[axis])), (distance - radius) / Math.hypot(...gradient)];
  }
  return { distance, describeViolation };
}

/** As `measureEllipsoid`, from the nearest prototype. The scan ends at the first one within the inner radius. */
function measureNeighborhood({ prototypes, inner_radius: radius }, point) {
  let [nearest, minSquare] = [prototypes[0], Infinity];
  for (const prototype of prototypes) {
    let square = 0;
    for (let axis = 0; axis < point.length; axis++) square += (point[axis] - prototype[axis]) ** 2;
    if (square < minSquare) [nearest, minSquare] = [prototype, square];
    if (minSquare <= radius ** 2) break;
  }
  const distance = Math.sqrt(minSquare);
  return { distance, describeViolation: () => [point.map((value, axis) => (value - nearest[axis]) ** 2), distance - radius] };
}

function measureRegions(support, row) {
  if (!support) return [];
  const zScores = support.scaling.map(([low, high, center, scale], axis) => (clamp(row[support.columns[axis]], low, high) - center) / scale);
  return support.regions.map((region) => {
    const measureRegion = region.whitening ? measureEllipsoid : measureNeighborhood;
    return { region, ...measureRegion(region, region.axes.map((axis) => zScores[axis]), support.max_z_score) };
  });
}

/** Return the inputs whose combination is unsupported and the distance from the support, or null. */
function findViolation(support, row) {
  const inputIndices = new Set();
  let maxDistance = 0;
  for (const { region, distance, describeViolation } of measureRegions(support, row)) {
    if (!(distance > region.outer_radius)) continue;
    const [contributions, surfaceDistance] = describeViolation();
    const [largest, secondLargest] = contributions.toSorted((a, b) => b - a);
    const threshold = Math.min(support.min_contribution * largest, secondLargest);
    region.axes.forEach((axis, index) => contributions[index] >= threshold && inputIndices.add(support.columns[axis]));
    maxDistance = Math.max(maxDistance, Math.min(surfaceDistance, support.max_distance));
  }
  return inputIndices.size ? { inputIndices: [...inputIndices].sort((a, b) => a - b), distance: maxDistance } : null;
}

/** `description` is the result of `build_profiler_document`. */
export function createModel(description) {
  const { responses, centers, scales, support, calibrations, classification, series } = description;
  const computeOutputs = createPredictor(description.predictor);
  const noiseModels = calibrations?.map((calibration) => createPredictor(calibration.noise_model));
  const referenceRows = support?.reference_rows.map((row) => row.map((value) => value ?? NaN)) ?? [];
  const meanSquaredEffects = new Map(); // by the masked inputs
  let referenceOutputs;

  /** The values are not clipped to the responses' bounds. */
  function decodeOutputs(outputs) {
    if (classification) {
      const logits = outputs.length === 1 ? [0, ...outputs] : outputs;
      const maxLogit = Math.max(...logits);
      const odds = logits.map((logit) => Math.exp(logit - maxLogit));
      const total = sumValues(odds);
      return odds.map((value) => value / total);
    }
    const values = outputs.map((output, index) => centers[index] + scales[index] * output);
    return responses.map(({ angle }, index) =>
      angle ? wrapAngle((angle.period / (2 * Math.PI)) * Math.atan2(values[index], values[angle.cosine_output]), angle) : values[index]);
  }

  /** Return the squared change of each response, in the network's units, when `inputIndices` are masked. */
  function computeSquaredEffects(row, outputs, inputIndices) {
    const maskedRow = [...row];
    for (const index of inputIndices) maskedRow[index] = NaN;
    const [values, maskedValues] = [outputs, computeOutputs(maskedRow)].map(decodeOutputs);
    return responses.map(({ angle }, index) =>
      ((angle ? subtractAngles(values[index], maskedValues[index], angle) : values[index] - maskedValues[index]) / scales[index]) ** 2);
  }

  function computeUnsupportedVariances(row, outputs, { inputIndices, distance }) {
    const [key, rowCount] = [inputIndices.join(), referenceRows.length];
    if (!meanSquaredEffects.has(key)) {
      referenceOutputs ??= referenceRows.map(computeOutputs);
      const effects = referenceRows.map((reference, index) => computeSquaredEffects(reference, referenceOutputs[index], inputIndices));
      meanSquaredEffects.set(key, responses.map((_, index) => (sumValues(effects.map((effect) => effect[index])) / rowCount) * (1 + 2 / rowCount)));
    }
    const factor = (support.unknown_fraction_per_distance * distance) ** 2;
    return computeSquaredEffects(row, outputs, inputIndices).map((effect, index) => factor * (effect + meanSquaredEffects.get(key)[index]));
  }

  function computeHalfWidths(row, outputs, violation) {
    const variances = violation && computeUnsupportedVariances(row, outputs, violation);
    return responses.map((_, index) => {
      const { quantile, log_scale_limits: limits } = calibrations[index];
      const noiseScale = Math.exp(clamp(noiseModels[index]([...row, outputs[index]])[0], ...limits));
      return scales[index] * Math.hypot(noiseScale * quantile, description.normal_quantile * Math.sqrt(variances?.[index] ?? 0));
    });
  }

  /** Return the network's columns. For a series, the derived features replace the controls that follow the inputs. */
  function expandRow(row) {
    if (!series) return row;
    return [...row.slice(0, series.time_index), ...series.derived_columns.map(({ source, values }) => (values ? values[row[source]] : row[source]))];
  }

  /** Return the label with the highest probability times decision weight. */
  function decideClass(results) {
    const scores = results.map(({ value }, index) => value * (classification.decision_weights[index] ?? 1));
    return classification.labels[scores.indexOf(Math.max(...scores))];
  }

  /** Return `{ results, violation }`, with a `{ value, halfWidth, lower, upper }` for each response. */
  function predictRow(settings) {
    const row = expandRow(settings);
    const [outputs, violation] = [computeOutputs(row), findViolation(support, row)];
    const halfWidths = calibrations && computeHalfWidths(row, outputs, violation);
    const results = decodeOutputs(outputs).map((unclipped, index) => {
      const [{ bounds, angle }, halfWidth] = [responses[index], halfWidths?.[index]];
      const value = clamp(unclipped, ...bounds);
      if (halfWidth === undefined) return { value };
      let [lower, upper] = [value - halfWidth, value + halfWidth].map((end) => (angle ? wrapAngle(end, angle) : clamp(end, ...bounds)));
      if (angle && halfWidth >= angle.period / 2) [lower, upper] = bounds;
      return { value, halfWidth, lower, upper };
    });
    return { results, violation };
  }

  /** Return how far `row` is beyond the inner radii and the rows' linear constraints; 0 inside. */
  function computeSupportExcess(row) {
    const radial = measureRegions(support, row).map(({ region, distance }) => distance / region.inner_radius - 1);
    const linear = description.linear_constraints.map(({ coefficients, low, high }) => {
      const sum = computeDot(coefficients, row);
      return Math.abs(sum - clamp(sum, low, high)) - description.constraint_tolerance;
    });
    return sumValues([...radial, ...linear].filter((excess) => excess > 0));
  }

  const computeResponses = (row) => decodeOutputs(computeOutputs(expandRow(row)));
  return { description, referenceRows, predictRow, decideClass, computeSupportExcess, computeResponses };
}
