//! Each defect that would ruin a job is planted in sound data, and the check must name it.

mod cells;
mod scenes;
mod token_files;
mod tokens;

use serde_json::Value;

use crate::Folder;

/// One check of a report.
struct Found {
    status: String,
    detail: String,
    warnings: Vec<String>,
}

impl Found {
    /// Runs `check SUITE FLAGS` with hardly any training.
    fn by(folder: &Folder, suite: &str, flags: &str, name: &str) -> Self {
        let outcome = folder.run(&format!("check {suite} {flags} --steps 1 --json"));
        let report = outcome.json().remove(0);
        assert_eq!(report["passed"], outcome.status == 0);
        let checks = report["checks"].as_array().unwrap();
        let check = checks.iter().find(|check| check["name"] == name).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        Self {
            status: text(&check["status"]),
            detail: text(&check["detail"]),
            warnings: check["warnings"].as_array().unwrap().iter().map(text).collect(),
        }
    }

    #[track_caller]
    fn is_clean(&self, words: &[&str]) {
        assert_eq!((&self.status[..], &self.warnings[..]), ("passed", &[][..]), "{}", self.detail);
        says(&self.detail, words);
    }

    #[track_caller]
    fn fails(&self, words: &[&str]) {
        assert_eq!(self.status, "failed", "{} {:?}", self.detail, self.warnings);
        says(&self.detail, words);
    }

    /// It passes, with one warning.
    #[track_caller]
    fn warns(&self, words: &[&str]) {
        assert_eq!(
            (&self.status[..], self.warnings.len()),
            ("passed", 1),
            "{} {:?}",
            self.detail,
            self.warnings
        );
        says(&self.warnings[0], words);
    }
}

#[track_caller]
fn says(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in {text:?}");
    }
}
