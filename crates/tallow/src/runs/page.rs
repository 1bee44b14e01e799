//! A comparison as one page that loads nothing. Users' text reaches it only as JSON, and the script
//! only ever sets it as text.
//!
//! The page is written a run at a time, so that no more than one run's curves are in memory.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use tallow_files::{AtomicFile, PathContext};
use tallow_runs::{Sample, Series, Stretch};

use super::comparison::{Compared, Comparison, group_of};
use super::describe::run_row;
use super::page_images;
use crate::output::json_number;

const PAGE: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
/// They share one scope, and each uses only those before it.
const SCRIPTS: [&str; 6] = [
    include_str!("page/elements.js"),
    include_str!("page/curves.js"),
    include_str!("page/chart.js"),
    include_str!("page/table.js"),
    include_str!("page/images.js"),
    include_str!("page/page.js"),
];

pub(super) struct Page {
    file: AtomicFile,
    path: PathBuf,
    runs: usize,
    written_runs: usize,
}

impl Page {
    /// Starts a page of this many runs. It replaces an earlier one when it is finished.
    pub(super) fn create(path: &Path, runs: usize) -> Result<Self> {
        let is_page = |head: &[u8]| String::from_utf8_lossy(head).contains("<title>Tallow runs<");
        tallow_files::check_replaceable(path, "page of `tallow runs compare`", is_page)?;
        let file = AtomicFile::create(path)?;
        let mut page = Self { file, path: path.into(), runs, written_runs: 0 };
        page.write(&PAGE.replace("{style}", STYLE))?;
        page.write(r#"<script id="data" type="application/json">{"runs":["#)?;
        Ok(page)
    }

    pub(super) fn add_run(&mut self, compared: &Compared) -> Result<()> {
        self.separate(self.written_runs)?;
        self.written_runs += 1;
        self.write(r#"{"label":"#)?;
        self.write_json(&json!(compared.label))?;
        self.write(r#","facts":"#)?;
        self.write_json(&json!(run_row(&compared.run)))?;
        self.write(r#","series":["#)?;
        for (number, (key, series)) in compared.summary.metrics.iter().enumerate() {
            self.separate(number)?;
            self.write_json(&Value::Array(vec![json!(**key), series_json(series).into()]))?;
        }
        self.write(r#"],"images":["#)?;
        let keys = compared.summary.images.len();
        for (number, (key, images)) in compared.summary.images.iter().enumerate() {
            self.separate(number)?;
            let shown = page_images::embedded(&compared.run, images, self.runs * keys);
            self.write_json(&json!([**key, {"logged": images.len(), "shown": shown}]))?;
        }
        self.write("]}")
    }

    pub(super) fn finish(mut self, comparison: &Comparison<'_>, is_log: bool) -> Result<()> {
        let mut keys = comparison.params.clone();
        // Runs may be grouped by a param that they all share.
        keys.extend(comparison.group_by.filter(|key| !comparison.params.contains(key)));
        let param = |&key: &&String| {
            let value_of = |run| group_of(run, key);
            json!({"key": key, "values": Vec::from_iter(comparison.runs.iter().map(value_of))})
        };
        self.write(r#"],"comparison":"#)?;
        self.write_json(&json!({
            "log": is_log,
            "groupBy": comparison.group_by,
            "params": Vec::from_iter(keys.iter().map(param)),
            "metrics": comparison.metrics,
        }))?;
        self.write("}</script>\n<script>\"use strict\";\n")?;
        self.write(&SCRIPTS.join("\n"))?;
        self.write("</script>\n</html>\n")?;
        Ok(self.file.commit()?)
    }

    /// Call this before each item of a list, with the item's index.
    fn separate(&mut self, index: usize) -> Result<()> {
        self.write(if index == 0 { "" } else { "," })
    }

    /// Escapes `<`, so that nothing in the data can close the `<script>` element.
    fn write_json(&mut self, value: &Value) -> Result<()> {
        self.write(&serde_json::to_string(value)?.replace('<', "\\u003c"))
    }

    fn write(&mut self, text: &str) -> Result<()> {
        Ok(self.file.write_all(text.as_bytes()).at(&self.path, "write")?)
    }
}

fn series_json(series: &Series) -> Option<Value> {
    let whole = series.whole()?;
    let stretches = series.stretches().iter();
    let not_finite = stretches.clone().filter_map(|stretch| stretch.not_finite);
    let mut json = json!({
        "points": whole.points,
        "last": sample_json(whole.last),
        "extremes": whole.extremes.map(|extremes| extremes.map(sample_json)),
        "notFinite": Vec::from_iter(not_finite.map(sample_json)),
    });
    // Assigned, since `json!` would copy it.
    json["stretches"] = stretches.filter_map(stretch_json).collect();
    Some(json)
}

/// One point, or `[first step, last step, points, mean, least, greatest]`.
fn stretch_json(stretch: &Stretch) -> Option<Value> {
    let Stretch { first_step, last, points, mean, .. } = *stretch;
    let [least, greatest] = stretch.extremes?;
    if points == 1 {
        return Some(sample_json(least));
    }
    let mean = rounded(mean);
    Some(json!([first_step, last.step, points, mean, sample_json(least), sample_json(greatest)]))
}

fn sample_json(Sample { step, value }: Sample) -> Value {
    json!([step, json_number(rounded(value))])
}

/// The page shows six digits, and more would double its size.
fn rounded(value: f64) -> f64 {
    let rounded = format!("{value:.6e}").parse().ok();
    rounded.filter(|rounded: &f64| rounded.is_finite()).unwrap_or(value)
}
