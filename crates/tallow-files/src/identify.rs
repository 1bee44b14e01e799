/// How a file begins (letters in any case, after white space), and what that makes it.
const SIGNATURES: &[(&[u8], &str)] = &[
    (b"version https://git-lfs", "a Git LFS pointer (fetch the data with `git lfs pull`)"),
    (b"<!doctype html", "an HTML page (did a download fail?)"),
    (b"<html", "an HTML page (did a download fail?)"),
    (b"<?xml", "an XML document (did a download fail?)"),
    (b"PK\x03\x04", "a zip archive"),
    (b"\x1f\x8b\x08", "a gzip file"),
    (b"\x28\xb5\x2f\xfd", "a Zstandard file"),
    (b"\xfd7zXZ\0", "an xz file"),
    (b"\x89HDF\r\n", "an HDF5 file"),
    (b"\x89PNG\r\n", "a PNG image"),
    (b"\xff\xd8\xff", "a JPEG image"),
    (b"\x93NUMPY", "a NumPy array"),
    (b"PAR1\x15", "a Parquet file"),
    (b"\0\x05\x16\x07", "a macOS resource fork"),
];

/// What a file that begins with `head` is, if it is one of the kinds that often stand where data
/// should. Readers ask this after they have failed, to give the real cause.
pub fn identify(head: &[u8]) -> Option<&'static str> {
    if head.is_empty() {
        return Some("an empty file");
    }
    let head = head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start();
    let begins_with =
        |start: &[u8]| head.get(..start.len()).is_some_and(|h| h.eq_ignore_ascii_case(start));
    SIGNATURES.iter().find(|(start, _)| begins_with(start)).map(|(_, kind)| *kind)
}
