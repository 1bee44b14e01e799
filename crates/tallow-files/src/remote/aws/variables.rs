//! AWS's environment variables that the library does not read for us.

/// An empty one counts as unset.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|text| !text.is_empty())
}

/// By the library's words for it.
pub(super) fn is_on(name: &str) -> bool {
    let text = variable(name).unwrap_or_default().to_ascii_lowercase();
    matches!(text.as_str(), "1" | "true" | "on" | "yes" | "y")
}
