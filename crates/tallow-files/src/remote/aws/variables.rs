//! AWS's environment variables that the library does not read for us.

/// An empty variable counts as unset.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|text| !text.is_empty())
}

/// Whether a variable has one of the values that `object_store` takes for true.
pub(super) fn is_on(name: &str) -> bool {
    let text = variable(name).unwrap_or_default().to_ascii_lowercase();
    matches!(text.as_str(), "1" | "true" | "on" | "yes" | "y")
}
