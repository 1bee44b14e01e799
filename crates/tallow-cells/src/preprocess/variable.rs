//! Genes whose dispersion stands out among those of a similar mean, as Seurat first chose them.

use super::HighlyVariable;
use super::statistics::Spread;

const BINS: usize = 20;
/// scanpy's defaults. Each is exclusive.
const LEAST_MEAN: f64 = 0.0125;
const MOST_MEAN: f64 = 3.0;
const LEAST_SCORE: f64 = 0.5;

/// Whether each gene is chosen. One that is constant, or not finite, has no score and never is.
pub(super) fn select(genes: &[Spread], which: HighlyVariable) -> Vec<bool> {
    let log_means: Vec<_> = genes.iter().map(|gene| gene.mean.ln_1p()).collect();
    let dispersions: Vec<_> = genes.iter().map(|gene| (gene.variance / gene.mean).ln()).collect();
    let scores = scores(&bins_of(&log_means), &dispersions);
    match which {
        HighlyVariable::Cutoffs => {
            let is_within =
                |(&mean, score)| LEAST_MEAN < mean && mean < MOST_MEAN && score > LEAST_SCORE;
            log_means.iter().zip(scores).map(is_within).collect()
        }
        HighlyVariable::Top(count) => {
            let mut ranked: Vec<_> =
                scores.iter().copied().filter(|score| !score.is_nan()).collect();
            ranked.sort_by(|a, b| b.total_cmp(a));
            let least = ranked.into_iter().take(count).next_back().unwrap_or(f64::NAN);
            scores.into_iter().map(|score| score >= least).collect()
        }
    }
}

/// Each value's bin. The bins are equal parts of the finite values' range, each closed on the right.
fn bins_of(values: &[f64]) -> Vec<usize> {
    let finite = || values.iter().copied().filter(|value| value.is_finite());
    let least = finite().fold(f64::INFINITY, f64::min);
    let step = (finite().fold(least, f64::max) - least) / BINS as f64;
    values
        .iter()
        .map(|&value| (1..BINS).filter(|&edge| value > least + edge as f64 * step).count())
        .collect()
}

/// Each dispersion in standard deviations from its bin's mean. A gene alone in its bin gets 1.
fn scores(bins: &[usize], dispersions: &[f64]) -> Vec<f64> {
    let mut members = vec![Vec::new(); BINS];
    for (&bin, &dispersion) in bins.iter().zip(dispersions) {
        if dispersion.is_finite() {
            members[bin].push(dispersion);
        }
    }
    let of_bins: Vec<_> = members.iter().map(|members| centre_and_unit(members)).collect();
    let mut scores = Vec::new();
    for (&bin, &dispersion) in bins.iter().zip(dispersions) {
        let (centre, unit) = of_bins[bin];
        scores.push(if dispersion.is_finite() { (dispersion - centre) / unit } else { f64::NAN });
    }
    scores
}

/// The mean and standard deviation of a bin's dispersions. For a lone gene they are 0 and its own
/// dispersion, as in scanpy.
fn centre_and_unit(dispersions: &[f64]) -> (f64, f64) {
    let mean = dispersions.iter().sum::<f64>() / dispersions.len() as f64;
    if dispersions.len() <= 1 {
        return (0.0, mean);
    }
    let squares: f64 = dispersions.iter().map(|value| (value - mean).powi(2)).sum();
    (mean, (squares / (dispersions.len() - 1) as f64).sqrt())
}
