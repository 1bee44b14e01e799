//! Numbers for keys and scopes, so that a known name costs one lookup and no allocation.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use foldhash::fast::RandomState;

use crate::Failure;

/// A key or a scope. The root is 0.
pub(crate) type KeyId = usize;

const MAX_KEY_BYTES: usize = 1024;

pub(crate) struct Keys {
    nodes: Vec<Node>,
    by_path: HashMap<Arc<str>, KeyId>,
    max_keys: usize,
}

#[derive(Default)]
struct Node {
    path: Arc<str>,
    /// By the name as it was spelled, which may have several parts.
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
            by_path: HashMap::from_iter([("".into(), 0)]),
            max_keys,
        }
    }

    pub(crate) fn path(&self, key: KeyId) -> &Arc<str> {
        &self.nodes[key].path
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

const KNOWN_SLOTS: usize = 1024;
const KNOWN_TRIES: usize = 4;

/// The first few hundred names that [`Keys::below`] has answered, readable without a lock.
pub(crate) struct KnownKeys {
    hasher: RandomState,
    slots: Box<[OnceLock<Known>]>,
}

struct Known {
    parent: KeyId,
    name: Box<str>,
    key: KeyId,
}

impl KnownKeys {
    pub(crate) fn new() -> Self {
        let slots = (0..KNOWN_SLOTS + KNOWN_TRIES).map(|_| OnceLock::new());
        Self { hasher: RandomState::default(), slots: slots.collect() }
    }

    #[inline]
    pub(crate) fn get(&self, parent: KeyId, name: &str) -> Option<KeyId> {
        let mut taken = self.slots_for(parent, name).iter().map_while(OnceLock::get);
        taken.find(|known| known.parent == parent && *known.name == *name).map(|known| known.key)
    }

    /// Only under the state's lock.
    pub(crate) fn insert(&self, parent: KeyId, name: &str, key: KeyId) {
        let free = self.slots_for(parent, name).iter().find(|slot| slot.get().is_none());
        free.map(|slot| slot.set(Known { parent, name: name.into(), key }));
    }

    #[inline]
    fn slots_for(&self, parent: KeyId, name: &str) -> &[OnceLock<Known>] {
        &self.slots[self.hasher.hash_one((parent, name)) as usize % KNOWN_SLOTS..][..KNOWN_TRIES]
    }
}
