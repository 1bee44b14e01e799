//! Stored reports, and what a step asks of a GPU. The rest is tested through the `tallow` command.

#[cfg(feature = "cuda")]
mod waits;

use serde_json::Value;
use tallow_check::Report;

#[test]
fn the_first_version_opens_whole() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../fixtures/v1/report.json");
    let mut stored: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    for check in stored["checks"].as_array_mut().unwrap() {
        check["warnings"] = serde_json::json!([]);
    }
    assert_eq!(serde_json::json!(Report::read(path).unwrap()), stored);
}
