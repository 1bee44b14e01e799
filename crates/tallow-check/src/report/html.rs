//! The report as one page that loads nothing and runs no script.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::chart::figure;
use super::markup::{escaped, scaled};
use super::{Check, Picture, Report, Status, Training};

/// The keys of the readings that get a chart, with their titles. `{}` is the training GPU.
const READINGS: [(&str, &str); 4] = [
    ("system/gpu_{}_utilization_percentage", "GPU utilisation, %"),
    ("system/gpu_{}_memory_usage_megabytes", "GPU memory, MB"),
    ("system/cpu_utilization_percentage", "CPU utilisation, %"),
    ("system/system_memory_usage_megabytes", "Host memory, MB"),
];

pub(super) fn render(report: &Report) -> String {
    let verdict = report.verdict();
    let summary = escaped(&report.summary());
    let style = include_str!("style.css");
    let class = match report.warnings() {
        _ if !report.passed => "failed",
        0 => "passed",
        _ => "warned",
    };
    let (failed, others): (Vec<_>, Vec<_>) =
        report.checks.iter().partition(|check| check.status == Status::Failed);
    let findings = String::from_iter(failed.into_iter().chain(others).map(findings));
    let trainings = String::from_iter(
        report.trainings.iter().map(|training| section(training, &report.device)),
    );
    let sheet = report.contact_sheet.as_ref().map_or(String::new(), |png| {
        let about = "A batch of views: a scene in each row, its inputs and then its targets";
        format!("<section><h2>Views</h2><p>{about}.</p>{}</section>", image(about, png))
    });
    let rows = String::from_iter(report.checks.iter().map(row));
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>{verdict}</title>
<style>{style}</style>
<h1 class="{class}">{verdict}</h1>
<p>{summary}</p>
{findings}{trainings}{sheet}
<section><h2>Checks</h2><table>
<tr><th>Suite<th>Check<th>Status<th>Detail<th>Time</tr>
{rows}</table></section>
</html>
"#
    )
}

/// The cause of a check's failure, its warnings, and their pictures.
fn findings(check: &Check) -> String {
    let mut html = String::new();
    if check.status == Status::Failed {
        html += &paragraph(check, "cause", &check.detail);
    }
    for warning in &check.warnings {
        html += &paragraph(check, "warning", warning);
    }
    for Picture { caption, png } in &check.pictures {
        html += &format!(
            "<figure>{}<figcaption>{}</figcaption></figure>\n",
            image(caption, png),
            escaped(caption)
        );
    }
    html
}

fn paragraph(check: &Check, class: &str, text: &str) -> String {
    format!(
        "<p class=\"{class}\"><b>{} {}</b> {}</p>\n",
        check.suite,
        escaped(&check.name),
        escaped(text)
    )
}

fn image(about: &str, png: &[u8]) -> String {
    format!(
        "<img alt=\"{}\" src=\"data:image/png;base64,{}\">",
        escaped(about),
        BASE64_STANDARD.encode(png)
    )
}

fn section(training: &Training, device: &str) -> String {
    let losses: Vec<_> =
        (1..).zip(&training.losses).map(|(step, &loss)| [f64::from(step), loss]).collect();
    let mut figures = figure("Training loss", "steps", &losses);
    for (key, title) in READINGS {
        let key = key.replace("{}", device.strip_prefix("cuda:").unwrap_or("none"));
        if let Some(points) = training.readings.get(&key) {
            figures += &figure(title, "s", points);
        }
    }
    let held_out = training.held_out_loss.map_or(String::new(), |[before, after]| {
        format!(" · held-out loss <b>{before:.3} → {after:.3}</b>")
    });
    format!(
        "<section><h2>{}</h2><p><b>{} {}/s</b> · <b>{:.1}%</b> of the time waiting for data{held_out}</p><div>{figures}</div></section>\n",
        training.suite,
        scaled(training.units_per_second),
        escaped(&training.unit),
        training.waiting_share * 100.0,
    )
}

fn row(Check { suite, name, status, detail, seconds, .. }: &Check) -> String {
    let name = escaped(name);
    let status = status.name();
    let detail = escaped(detail);
    format!(
        "<tr><td>{suite}<td>{name}<td class=\"{status}\">{status}<td class=\"detail\">{detail}<td>{seconds:.1} s</tr>\n"
    )
}
