//! JUnit's XML, as GitHub, GitLab and Jenkins read it.

use super::markup::escaped;
use super::{Check, Report, Status};

pub(super) fn render(report: &Report) -> String {
    let suite = |checks: &[Check]| {
        let cases = String::from_iter(checks.iter().map(case));
        format!(
            "  <testsuite name=\"{}\" {}>\n{cases}  </testsuite>\n",
            checks[0].suite,
            totals(checks)
        )
    };
    format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"tallow check{}\" {}>\n{}</testsuites>\n",
        report.caveat(),
        totals(&report.checks),
        String::from_iter(report.checks.chunk_by(|a, b| a.suite == b.suite).map(suite)),
    )
}

fn totals(checks: &[Check]) -> String {
    let count = |status| checks.iter().filter(|check| check.status == status).count();
    format!(
        r#"tests="{}" failures="{}" errors="0" skipped="{}" time="{:.3}""#,
        checks.len(),
        count(Status::Failed),
        count(Status::Skipped),
        checks.iter().map(|check| check.seconds).sum::<f64>(),
    )
}

fn case(Check { suite, name, status, detail, warnings, seconds, .. }: &Check) -> String {
    let name = escaped(name);
    let detail = escaped(detail);
    let outcome = match status {
        Status::Passed => format!("<system-out>{detail}</system-out>"),
        Status::Failed => format!("<failure message=\"{detail}\">{detail}</failure>"),
        Status::Skipped => format!("<skipped message=\"{detail}\"/>"),
    };
    let warnings = match &warnings[..] {
        [] => String::new(),
        warnings => format!("<system-err>{}</system-err>", escaped(&warnings.join("\n"))),
    };
    format!(
        "    <testcase classname=\"{suite}\" name=\"{name}\" time=\"{seconds:.3}\">{outcome}{warnings}</testcase>\n"
    )
}
