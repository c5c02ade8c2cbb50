// Finds the best settings by differential evolution, with the desirability and the priorities of `optimize`.
// A step adds differences between members, so it keeps the linear constraints that they share, as of a mixture.

import { clamp, computeDot, subtractAngles, sumValues } from "./profiler_model.js";

const RANDOM_CANDIDATE_COUNT = 500;
const POPULATION_SIZE = 50;
const GENERATION_COUNT = 200;
const MUTATION_RATE = 0.1; // the fraction of trials in which one input is drawn anew
const MAX_BLOCKING_MS = 40;
const [CONSTRAINT_PENALTY, SUPPORT_PENALTY, BOUND_PENALTY] = [1e10, 1e6, 1e4];
const MAX_PROJECTION_ROUNDS = 30;
const CONSTRAINT_TOLERANCE = 1e-6; // of the range of a constraint's sum

/** Return the allowed value of `input` that is nearest to `value`. */
export function projectValue({ low, high, step }, value) {
  return clamp(step ? low + step * Math.round((value - low) / step) : value, low, high);
}

/** Return by how much the sum of `constraint` exceeds its upper end at `row`; negative if it is below the lower end. */
export function computeConstraintExcess({ coefficients, low, high }, row) {
  const sum = computeDot(coefficients, row);
  return sum - clamp(sum, low, high);
}

/** Return the size of that excess as a fraction of the sum's range; 0 if it is within the tolerance. */
export function measureConstraintViolation(inputs, constraint, row) {
  const range = sumValues(inputs.map(({ low, high }, index) => Math.abs(constraint.coefficients[index]) * (high - low)));
  return Math.max(Math.abs(computeConstraintExcess(constraint, row)) / (range || 1) - CONSTRAINT_TOLERANCE, 0);
}

/** Move the inputs of `row` that are not held toward `constraints`, by alternating projections. */
function projectRow(inputs, constraints, row, isHeld) {
  for (let round = 0; round < MAX_PROJECTION_ROUNDS; round++) {
    const violated = constraints.filter((constraint) => measureConstraintViolation(inputs, constraint, row));
    if (!violated.length) break;
    for (const constraint of violated) {
      const excess = computeConstraintExcess(constraint, row);
      const direction = inputs.map(({ low, high, step }, index) => {
        const slope = constraint.coefficients[index];
        const isBlocked = isHeld[index] || (step && round) || row[index] === (slope * excess > 0 ? low : high);
        return isBlocked ? 0 : slope * (high - low) ** 2;
      });
      const distance = excess / (computeDot(direction, constraint.coefficients) || Infinity);
      row = row.map((value, index) => (direction[index] ? projectValue(inputs[index], value - distance * direction[index]) : value));
    }
  }
  return row;
}

/** A seeded Lehmer generator, so that the same goals give the same settings. */
function createRandom() {
  let state = 1;
  return () => (state = (state * 48271) % 2147483647) / 2147483647;
}

function computeDesirability({ range, angle }, goal, value) {
  let [low, high] = [goal.low ?? range[0], goal.high ?? range[1]];
  const width = range[1] - range[0];
  if (high <= low) [low, high] = goal.kind === "minimize" ? [high - width, high] : [low, low + width];
  if (goal.kind !== "match") return (goal.kind === "maximize" ? value - low : high - value) / (high - low);
  if (angle) return 1 - Math.abs((2 * subtractAngles(value, goal.value, angle)) / angle.period);
  const widths = [goal.value - low, high - goal.value];
  const sideWidth = widths[value < goal.value ? 0 : 1];
  return 1 - Math.abs(value - goal.value) / (sideWidth > 0 ? sideWidth : Math.max(...widths));
}

function computeMerit(model, goals, constraints, row) {
  const { inputs, responses, min_desirability: minDesirability } = model.description;
  const terms = model.computeResponses(row).map((value, index) => {
    const [goal, response] = [goals[index], responses[index]];
    const boundExcess = Math.abs(value - clamp(value, goal.low, goal.high)) / (response.range[1] - response.range[0]);
    const desirability = goal.kind ? computeDesirability(response, goal, value) : 1;
    const floored = Math.max(desirability, minDesirability);
    return Math.log(floored) + (desirability - floored) / minDesirability - BOUND_PENALTY * boundExcess;
  });
  const violation = sumValues(constraints.map((constraint) => measureConstraintViolation(inputs, constraint, row)));
  return sumValues(terms) - CONSTRAINT_PENALTY * violation - SUPPORT_PENALTY * model.computeSupportExcess(row);
}

/**
 * Resolve to the best row. `goals` has a `{ kind, value, low, high }` for each response, of which any may be null.
 * `constraints` are those of `createConstraintForm`. The inputs for which `isHeld` is true keep their values in `currentRow`.
 */
export async function findBestRow(model, goals, constraints, currentRow, isHeld) {
  const [{ inputs }, drawRandom] = [model.description, createRandom()];
  const drawItem = (items) => items[Math.floor(drawRandom() * items.length)];
  const drawValue = ({ low, high, step }) => low - step / 2 + drawRandom() * (high - low + step);
  let resumeTime = performance.now();

  async function evaluateRow(values) {
    if (performance.now() - resumeTime > MAX_BLOCKING_MS) {
      await new Promise((resolve) => setTimeout(resolve));
      resumeTime = performance.now();
    }
    const boundedRow = inputs.map((input, index) => (isHeld[index] || Number.isNaN(values[index]) ? currentRow[index] : projectValue(input, values[index])));
    const row = projectRow(inputs, constraints, boundedRow, isHeld);
    return { row, merit: computeMerit(model, goals, constraints, row) };
  }

  const candidates = [];
  const randomRows = Array.from({ length: RANDOM_CANDIDATE_COUNT }, () => inputs.map(drawValue));
  const referenceRows = model.description.series ? [] : model.referenceRows; // a series' have its derived features
  for (const row of [currentRow, ...referenceRows, ...randomRows]) candidates.push(await evaluateRow(row));
  const sortByMerit = (members) => members.toSorted((a, b) => b.merit - a.merit);
  let population = sortByMerit(candidates).slice(0, POPULATION_SIZE);
  for (let generation = 0; generation < GENERATION_COUNT; generation++) {
    for (const [memberIndex, { row, merit }] of population.entries()) {
      const [leader, first, second] = [population.slice(0, POPULATION_SIZE / 5), population, population].map((members) => drawItem(members).row);
      const stepSize = 0.4 + 0.6 * drawRandom();
      const values = row.map((value, index) =>
        inputs[index].labels ? drawItem([value, leader[index], first[index]]) : value + stepSize * (leader[index] - value + first[index] - second[index]));
      if (drawRandom() < MUTATION_RATE) {
        const index = Math.floor(drawRandom() * inputs.length);
        values[index] = drawValue(inputs[index]);
      }
      const trial = await evaluateRow(values);
      if (trial.merit > merit) population[memberIndex] = trial;
    }
    population = sortByMerit(population);
  }
  return population[0].row;
}
