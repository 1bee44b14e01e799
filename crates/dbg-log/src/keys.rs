//! Numbers for keys and scopes, so that a known name costs one lookup and no allocation.

use std::sync::Arc;

use foldhash::HashMap;

use crate::Failure;

/// A key or a scope.
pub(crate) type KeyId = usize;

/// The scope whose path is empty.
pub(crate) const ROOT: KeyId = 0;

const MAX_KEY_BYTES: usize = 1024;

pub(crate) struct Keys {
    nodes: Vec<Node>,
    by_path: HashMap<Arc<str>, KeyId>,
    max_keys: usize,
}

#[derive(Default)]
struct Node {
    path: Arc<str>,
    /// The keys below this one, by their names as the caller spelled them, such as `attn.entropy`.
    below: HashMap<Box<str>, KeyId>,
}

/// `.` and `/` both separate parts, and empty parts are dropped.
pub(crate) fn join(prefix: &str, name: &str) -> String {
    let parts = [prefix].into_iter().chain(name.split(['.', '/']));
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
}

impl Keys {
    pub(crate) fn new(max_keys: usize) -> Self {
        Self {
            nodes: vec![Node::default()],
            by_path: HashMap::from_iter([("".into(), ROOT)]),
            max_keys,
        }
    }

    pub(crate) fn path(&self, key: KeyId) -> &Arc<str> {
        &self.nodes[key].path
    }

    /// The key that a name stands for at the root.
    pub(crate) fn path_of(&mut self, name: &str) -> Result<Arc<str>, Box<Failure>> {
        match self.below(ROOT, name)? {
            ROOT => Err(Box::new(Failure { key: name.into(), cause: "a key needs a name".into() })),
            key => Ok(Arc::clone(self.path(key))),
        }
    }

    #[inline]
    pub(crate) fn below(&mut self, parent: KeyId, name: &str) -> Result<KeyId, Box<Failure>> {
        match self.nodes[parent].below.get(name) {
            Some(&key) => Ok(key),
            None => self.learn(parent, name),
        }
    }

    #[cold]
    fn learn(&mut self, parent: KeyId, name: &str) -> Result<KeyId, Box<Failure>> {
        let path = join(self.path(parent), name);
        let refuse =
            |cause| Err(Box::new(Failure { key: path.chars().take(200).collect(), cause }));
        let key = match self.by_path.get(path.as_str()) {
            Some(&key) => key,
            None if path.len() > MAX_KEY_BYTES => {
                return refuse(format!("longer than {MAX_KEY_BYTES} bytes"));
            }
            None if self.nodes.len() > self.max_keys => {
                return refuse(format!(
                    "past the limit of {} distinct keys; raise max_keys",
                    self.max_keys
                ));
            }
            None => {
                let path = Arc::<str>::from(path);
                self.by_path.insert(Arc::clone(&path), self.nodes.len());
                self.nodes.push(Node { path, below: HashMap::default() });
                self.nodes.len() - 1
            }
        };
        self.nodes[parent].below.insert(name.into(), key);
        Ok(key)
    }
}
