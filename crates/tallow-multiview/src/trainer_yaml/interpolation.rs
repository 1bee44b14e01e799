//! OmegaConf's `${a.b}`, which Hydra's configs use for a value that stands elsewhere.

use serde_json::Value;

/// The most references that are followed for one key. It ends a cycle, and one that fans out.
const MOST_REFERENCES: usize = 256;
/// Buckets are at most lists of pairs.
const DEEPEST: usize = 2;

/// The value under `keys`, with every reference within it replaced. `None` if there is none.
pub(super) fn resolved(root: &Value, keys: &[&str]) -> Result<Option<Value>, String> {
    let path = Vec::from_iter(keys.iter().map(|&key| key.to_owned()));
    let mut resolver = Resolver { root, references: 0 };
    let found = match resolver.find(path) {
        Ok(Some((value, path))) => resolver.copy(value, &path, DEEPEST).map(Some),
        Ok(None) => Ok(None),
        Err(cause) => Err(cause),
    };
    found.map_err(|cause| format!("{}: {cause}", keys.join(".")))
}

type KeyPath = Vec<String>;

struct Resolver<'a> {
    root: &'a Value,
    references: usize,
}

impl<'a> Resolver<'a> {
    /// The value at `path` and where it really is, after the references along the way.
    fn find(&mut self, path: KeyPath) -> Result<Option<(&'a Value, KeyPath)>, String> {
        let mut value = self.root;
        let mut place = Vec::new();
        for key in path {
            let item = key.parse().ok().and_then(|index: usize| value.get(index));
            let Some(child) = value.get(&key).or(item) else { return Ok(None) };
            place.push(key);
            (value, place) = self.follow(child, place)?;
        }
        Ok(Some((value, place)))
    }

    fn follow(&mut self, value: &'a Value, place: KeyPath) -> Result<(&'a Value, KeyPath), String> {
        let text = value.as_str().unwrap_or_default();
        if !text.contains("${") {
            return Ok((value, place));
        }
        self.references += 1;
        if self.references > MOST_REFERENCES {
            return Err(format!(
                "{text} leads in a circle, or through over {MOST_REFERENCES} references"
            ));
        }
        let target = target_of(text, &place).ok_or_else(|| {
            format!("{text} is more than a reference to a key, so only Python can resolve it")
        })?;
        self.find(target)?.ok_or_else(|| format!("{text} is not in this file"))
    }

    /// Copies a value with its references replaced. What is nested deeper than `depth` becomes null.
    fn copy(&mut self, value: &'a Value, place: &[String], depth: usize) -> Result<Value, String> {
        let mut child = |key: String, value: &'a Value| {
            let (value, place) = self.follow(value, [place, &[key]].concat())?;
            self.copy(value, &place, depth - 1)
        };
        match value {
            Value::Array(_) | Value::Object(_) if depth == 0 => Ok(Value::Null),
            Value::Array(items) => {
                items.iter().enumerate().map(|(at, item)| child(at.to_string(), item)).collect()
            }
            Value::Object(entries) => entries
                .iter()
                .map(|(key, item)| Ok((key.clone(), child(key.clone(), item)?)))
                .collect(),
            plain => Ok(plain.clone()),
        }
    }
}

/// Each leading dot starts one level further up from `place`.
fn target_of(reference: &str, place: &[String]) -> Option<KeyPath> {
    let inner = reference.strip_prefix("${")?.strip_suffix('}')?.trim();
    if inner.contains([':', '{', '}']) {
        return None;
    }
    let keys = inner.trim_start_matches('.');
    let start = match inner.len() - keys.len() {
        0 => &[],
        dots => &place[..place.len().checked_sub(dots)?],
    };
    let keys = keys.split(['.', '[', ']']).filter(|key| !key.is_empty());
    Some(start.iter().cloned().chain(keys.map(Into::into)).collect())
}
