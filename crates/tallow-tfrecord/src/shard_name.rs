use std::path::Path;

/// Whether a file is named as TFRecord shards are: `*.tfrecord`, `*.tfrecords`, `*.tfrecord.gz`,
/// `*.tfrecord-00000-of-00032` and the like, in any letter case.
pub fn is_shard_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    name.rsplit_once(".tfrecord").is_some_and(|(_, rest)| {
        let rest = [".gz", ".gzip", ".z", ".zz", ".zlib"]
            .iter()
            .find_map(|ending| rest.strip_suffix(ending))
            .unwrap_or(rest);
        let numbering = rest.strip_prefix('s').unwrap_or(rest).replace("of", "");
        numbering.bytes().all(|byte| byte.is_ascii_digit() || b"-_.".contains(&byte))
    })
}
