use super::markup::{code_span, scaled};
use super::{Check, Report, Status, Training};

impl Report {
    /// A summary for a CI job's page, such as GitHub's `GITHUB_STEP_SUMMARY`.
    pub fn to_markdown(&self) -> String {
        let mut text = format!("## {}\n\n{}\n\n", self.verdict(), self.summary());
        if !self.passed {
            text += &table_of_checks(self.failures());
        }
        let warnings = String::from_iter(self.checks.iter().flat_map(warning_rows));
        if !warnings.is_empty() {
            text += &format!("| Check | Warning |\n| --- | --- |\n{warnings}\n");
        }
        if !self.trainings.is_empty() {
            text += "| Suite | Loss | Speed | Waiting for data |\n| --- | --- | --- | --- |\n";
            text.extend(self.trainings.iter().map(row));
        }
        let others =
            table_of_checks(self.checks.iter().filter(|check| check.status != Status::Failed));
        text + &format!(
            "\n<details><summary>Passed and skipped checks</summary>\n\n{others}</details>\n"
        )
    }
}

fn table_of_checks<'a>(checks: impl Iterator<Item = &'a Check>) -> String {
    let mut table = String::from("| Check | Status | Detail |\n| --- | --- | --- |\n");
    for Check { suite, name, status, detail, .. } in checks {
        table += &format!("| {suite} {name} | {} | {} |\n", status.name(), code_span(detail));
    }
    table + "\n"
}

fn warning_rows(Check { suite, name, warnings, .. }: &Check) -> impl Iterator<Item = String> {
    warnings.iter().map(move |warning| format!("| {suite} {name} | {} |\n", code_span(warning)))
}

fn row(training: &Training) -> String {
    let Training { suite, unit, .. } = training;
    let first = training.losses.first().unwrap_or(&f64::NAN);
    let late = training.late_loss();
    let speed = scaled(training.units_per_second);
    let waiting = training.waiting_share * 100.0;
    format!("| {suite} | {first:.3} → {late:.3} | {speed} {unit}/s | {waiting:.1}% |\n")
}
