//! Points, params and tags on their way: made acceptable, and set aside if refused all the same.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use dbg_log::{Point, without_passwords};

use crate::batch::{self, Item};
use crate::names::{self, MAX_PARAM_CHARS, MAX_TAG_CHARS};
use crate::{Client, Error, RemoteRun};

/// An item is set aside once it has failed this often, while the server accepts empty requests.
const TRIES: usize = 3;
/// Once this many points of a key in a row are set aside, its later points are not sent at all.
const MOST_REFUSALS: u32 = 3;

#[derive(Default)]
pub(crate) struct Outbox {
    pub(crate) items: Vec<Item>,
    /// The params that the server has, and will not change.
    params: BTreeMap<String, String>,
    changed_params: HashSet<String>,
    pub(crate) sent_points: u64,
    pub(crate) refused: u64,
    /// Whether something was set aside that a later sync may get through.
    pub(crate) may_be_taken_later: bool,
    refusals: HashMap<Arc<str>, u32>,
    warned: HashSet<String>,
}

impl Outbox {
    pub(crate) fn begin_anew(&mut self, remote: &RemoteRun) {
        self.items.clear();
        self.params.clone_from(&remote.params);
    }

    pub(crate) fn push(&mut self, item: Item) {
        let item = match item {
            Item::Metric(point) => Item::Metric(match self.key(&point.key) {
                Cow::Owned(key) => Point { key: key.into(), ..point },
                Cow::Borrowed(_) => point,
            }),
            // The logger hides passwords, but a journal may have been written without that.
            Item::Param(key, value) => {
                self.param(&without_passwords(&key), without_passwords(&value))
            }
            Item::Tag(key, value) => {
                let key = without_passwords(&key);
                let value = without_passwords(&value);
                Item::Tag(self.key(&key).into(), self.value(&key, value, MAX_TAG_CHARS))
            }
        };
        self.items.push(item);
    }

    /// The server keeps a param's first value, so a later one becomes a tag.
    fn param(&mut self, key: &str, value: String) -> Item {
        let value = self.value(key, value, MAX_PARAM_CHARS);
        let key = self.key(key).into_owned();
        let first = self.params.entry(key.clone()).or_insert_with(|| value.clone());
        if *first == value && !self.changed_params.contains(&key) {
            return Item::Param(key, value);
        }
        let tag = names::key(&format!("tallow.changed.{key}")).into_owned();
        self.refuse(format!(
            "MLflow cannot change the param {key:?}; the tag {tag:?} has its value"
        ));
        self.changed_params.insert(key);
        Item::Tag(tag, value)
    }

    pub(crate) fn send(&mut self, client: &Client, remote: &RemoteRun) -> Result<(), Error> {
        let items = std::mem::take(&mut self.items);
        batch::requests(&items).try_for_each(|request| self.send_request(client, remote, request))
    }

    fn send_request(
        &mut self,
        client: &Client,
        remote: &RemoteRun,
        items: &[Item],
    ) -> Result<(), Error> {
        let wanted = self.without_refused_keys(items);
        match client.send(&remote.id, &wanted) {
            Ok(()) => self.note_sent(&wanted),
            Err(error) if error.may_be_of_one_item() => {
                self.bisect(client, remote, &wanted, error)?
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// The server refuses a whole request for one bad item, which halving finds.
    fn bisect(
        &mut self,
        client: &Client,
        remote: &RemoteRun,
        items: &[Item],
        error: Error,
    ) -> Result<(), Error> {
        // A request that broke off, as at an internal error of the file store, has stored its first
        // items.
        let lacking =
            if error.is_passing() { client.lacking(&remote.id, items)? } else { items.into() };
        self.sent_points += (items.len() - lacking.len()) as u64;
        if let [item] = &lacking[..] {
            return self.send_alone(client, remote, item);
        }
        if lacking.is_empty() {
            return Err(error);
        }
        for half in lacking.chunks(lacking.len().div_ceil(2)) {
            let half = self.without_refused_keys(half);
            match client.send_once(&remote.id, &half) {
                Ok(()) => self.note_sent(&half),
                Err(error) if error.may_be_of_one_item() => {
                    self.bisect(client, remote, &half, error)?
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn send_alone(
        &mut self,
        client: &Client,
        remote: &RemoteRun,
        item: &Item,
    ) -> Result<(), Error> {
        let alone = std::slice::from_ref(item);
        for tries_left in (0..TRIES).rev() {
            check_takes_requests(client, remote)?;
            match client.send_once(&remote.id, &client.lacking(&remote.id, alone)?) {
                Err(error) if !error.may_be_of_one_item() => return Err(error),
                Err(error) if tries_left == 0 => self.set_aside(item, &error),
                Err(_) => {}
                Ok(()) => {
                    self.note_sent(alone);
                    break;
                }
            }
        }
        Ok(())
    }

    fn without_refused_keys(&mut self, items: &[Item]) -> Vec<Item> {
        let is_refused = |item: &&Item| {
            let Item::Metric(point) = item else { return false };
            self.refusals.get(&point.key).is_some_and(|&count| count >= MOST_REFUSALS)
        };
        let wanted: Vec<_> = items.iter().filter(|item| !is_refused(item)).cloned().collect();
        self.refused += (items.len() - wanted.len()) as u64;
        wanted
    }

    fn note_sent(&mut self, items: &[Item]) {
        for item in items {
            if let Item::Metric(point) = item {
                self.sent_points += 1;
                self.refusals.remove(&point.key);
            }
        }
    }

    fn set_aside(&mut self, item: &Item, error: &Error) {
        let (kind, key) = item.kind_and_key();
        self.refused += 1;
        self.may_be_taken_later |= !error.has_code("INVALID_PARAMETER_VALUE");
        if self.warned.insert(format!("{kind} {key}")) {
            log::warn!("the {kind} {key:?} stays in the journal only: {error}");
        }
        if let Item::Metric(point) = item {
            *self.refusals.entry(Arc::clone(&point.key)).or_default() += 1;
        }
    }

    fn key<'a>(&mut self, key: &'a str) -> Cow<'a, str> {
        let mapped = names::key(key);
        if mapped != key {
            self.warn(format!("MLflow does not allow the key {key:?}, so there it is {mapped:?}"));
        }
        mapped
    }

    fn value(&mut self, key: &str, value: String, most_chars: usize) -> String {
        let Some(start) = names::cut(&value, most_chars) else { return value };
        self.warn(format!("MLflow keeps only the first {most_chars} characters of {key:?}"));
        start.into()
    }

    pub(crate) fn refuse(&mut self, message: String) {
        self.refused += 1;
        self.warn(message);
    }

    pub(crate) fn warn(&mut self, message: String) {
        if !self.warned.contains(&message) {
            log::warn!("{message}");
            self.warned.insert(message);
        }
    }
}

/// A deleted run or a broken server refuses everything, and that is no item's fault.
fn check_takes_requests(client: &Client, remote: &RemoteRun) -> Result<(), Error> {
    let outcome = client.send_once(&remote.id, &[]);
    if outcome.is_err() && client.run(&remote.id)?.is_deleted {
        return Err(Error::Deleted { what: "run", name: remote.id.clone() });
    }
    outcome
}
