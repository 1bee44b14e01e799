//! A comparison as one page that loads nothing. Users' text reaches it only as JSON, and the script
//! only ever sets it as text.

use serde_json::{Value, json};
use tallow_runs::{Sample, Series, Stretch};

use super::comparison::{Compared, Comparison};
use super::describe::run_row;
use crate::output::json_number;

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

pub(super) fn render(comparison: &Comparison<'_>, is_log: bool) -> String {
    // With no `<`, nothing in the data can end its element.
    let data = data(comparison, is_log).to_string().replace('<', "\\u003c");
    PAGE.replace("{style}", STYLE).replace("{script}", SCRIPT).replace("{data}", &data)
}

fn data(comparison: &Comparison<'_>, is_log: bool) -> Value {
    let run =
        |Compared { run, label, .. }: &Compared| json!({"label": label, "facts": run_row(run)});
    let param = |&key: &&String| {
        let value_of = |run: &Compared| run.summary.params.get(key).map(ToString::to_string);
        json!({"key": key, "values": Vec::from_iter(comparison.runs.iter().map(value_of))})
    };
    let metric = |&key: &&str| {
        let series = comparison.series(key).map(|series| series.and_then(series_json));
        json!({"key": key, "series": Vec::from_iter(series)})
    };
    json!({
        "log": is_log,
        "runs": Vec::from_iter(comparison.runs.iter().map(run)),
        "params": Vec::from_iter(comparison.params.iter().map(param)),
        "metrics": Vec::from_iter(comparison.metrics.iter().map(metric)),
    })
}

fn series_json(series: &Series) -> Option<Value> {
    let whole = series.whole()?;
    let stretches = series.stretches().iter();
    let not_finite = stretches.clone().filter_map(|stretch| stretch.not_finite);
    Some(json!({
        "last": sample_json(whole.last),
        "extremes": whole.extremes.map(|extremes| extremes.map(sample_json)),
        "stretches": Vec::from_iter(stretches.filter_map(stretch_json)),
        "notFinite": Vec::from_iter(not_finite.map(sample_json)),
    }))
}

/// One point, or `[first step, last step, points, mean, least, greatest]`.
fn stretch_json(stretch: &Stretch) -> Option<Value> {
    let Stretch { first_step, last, points, mean, .. } = *stretch;
    let [least, greatest] = stretch.extremes?.map(sample_json);
    Some(match points {
        1 => least,
        _ => json!([first_step, last.step, points, rounded(mean), least, greatest]),
    })
}

fn sample_json(Sample { step, value }: Sample) -> Value {
    json!([step, json_number(rounded(value))])
}

/// The page shows six digits, and more would double its size.
fn rounded(value: f64) -> f64 {
    let rounded = format!("{value:.6e}").parse().ok();
    rounded.filter(|rounded: &f64| rounded.is_finite()).unwrap_or(value)
}
