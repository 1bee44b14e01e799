//! The manual's links lead somewhere, and none of its Rust blocks escapes the doctests.

use std::fs;
use std::path::{Path, PathBuf};

const FOLDERS: [&str; 4] = ["", "docs", "docs/guides", "docs/reference"];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

/// The manual, the changelog and each crate's README.
fn pages() -> Vec<PathBuf> {
    let folders =
        FOLDERS.iter().map(|name| root().join(name)).chain(entries(&root().join("crates")));
    let files = folders.flat_map(|folder| entries(&folder));
    files.filter(|file| file.extension().is_some_and(|extension| extension == "md")).collect()
}

/// The page without its blocks of code.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// The anchor that GitHub gives each heading.
fn anchors(page: &Path) -> Vec<String> {
    let text = prose(page).to_lowercase();
    let headings = text.lines().filter(|line| line.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches(['#', ' ']).replace(' ', "-");
        words.chars().filter(|&letter| letter.is_alphanumeric() || "-_".contains(letter)).collect()
    };
    headings.map(anchor).collect()
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    target.exists() && (anchor.is_empty() || anchors(&target).iter().any(|found| found == anchor))
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        let text = prose(&page);
        for (opening, closing) in [("](", ')'), ("src=\"", '"')] {
            for rest in text.split(opening).skip(1) {
                let (link, _) = rest.split_once(closing).unwrap();
                if !link.contains("://") && !leads_somewhere(&page, link) {
                    broken.push(format!("{}: {link}", page.display()));
                }
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_rust_block_is_a_doctest() {
    let doctests = include_str!("../../src/lib.rs");
    for page in pages() {
        let name = page.strip_prefix(root()).unwrap().display();
        let text = fs::read_to_string(&page).unwrap();
        for fence in text.lines().filter(|line| line.starts_with("```rust")) {
            assert_eq!(fence, "```rust,no_run", "{name}");
            assert!(doctests.contains(&format!("\"../../{name}\"")), "add {name} to src/lib.rs");
        }
    }
}
