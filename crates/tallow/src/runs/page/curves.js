// Curves. A stretch is some points that follow each other, with their mean and their extremes.

function stretchOf(stored) {
  if (stored.length === 2) return { step: stored[0], points: 1, mean: stored[1], samples: [stored] };
  const [first, last, points, mean, least, greatest] = stored;
  const samples = least[0] <= greatest[0] ? [least, greatest] : [greatest, least];
  return { step: (first + last) / 2, points, mean, samples };
}

// A moving average by points, not by stretches, and without the bias of its start.
function smoothed(stretches, weight) {
  let sum = 0, share = 0;
  return stretches.map(({ step, points, mean }) => {
    const kept = weight ** points;
    sum = kept * sum + (1 - kept) * mean;
    share = kept * share + (1 - kept);
    return [step, sum / share];
  });
}

function curveOf(series, line, weight) {
  const stretches = series.stretches.map(stretchOf);
  const raw = stretches.flatMap((stretch) => stretch.samples);
  return { line, stretches, raw, smooth: weight > 0 ? smoothed(stretches, weight) : null, notFinite: series.notFinite };
}

// The mean of several runs.

const MOST_MEAN_STEPS = 1024;

function spreadOf(values) {
  const mean = values.reduce((sum, value) => sum + value / values.length, 0);
  return { mean, least: Math.min(...values), greatest: Math.max(...values) };
}

// A run's value at each of the rising steps: between two samples on their line, and beyond its ends undefined.
function valuesAt(samples, steps) {
  const rising = [...samples].sort((first, second) => first[0] - second[0]);
  let next = 0;
  return steps.map((step) => {
    while (next < rising.length && rising[next][0] < step) next += 1;
    if (next === rising.length) return undefined;
    const [toStep, to] = rising[next];
    if (toStep === step) return to;
    if (next === 0) return undefined;
    const [fromStep, from] = rising[next - 1];
    const share = (step - fromStep) / (toStep - fromStep);
    return from * (1 - share) + to * share;
  });
}

// At each step, the mean and the range of the runs that span it. Each run is smoothed first.
function meanCurveOf(members, line, weight) {
  const samples = members.map((series) => smoothed(series.stretches.map(stretchOf), weight));
  const allSteps = [...new Set(samples.flat().map(([step]) => step))].sort((a, b) => a - b);
  const stride = Math.ceil(allSteps.length / MOST_MEAN_STEPS);
  const steps = allSteps.filter((_, index) => index % stride === 0 || index === allSteps.length - 1);
  const byRun = samples.map((own) => valuesAt(own, steps));
  const band = steps.map((step, index) => {
    const values = byRun.map((own) => own[index]).filter((value) => value !== undefined);
    return { step, runs: values.length, ...spreadOf(values) };
  });
  const raw = band.map(({ step, mean }) => [step, mean]);
  return { line, stretches: raw.map(stretchOf), raw, smooth: null, band, notFinite: members.flatMap((series) => series.notFinite) };
}
