//! Points, params and tags on their way: made acceptable, and set aside if refused all the same.

use std::borrow::Cow;
use std::collections::HashSet;

use dbg_log::Point;

use crate::batch::{self, Item};
use crate::names::{self, MAX_PARAM_CHARS, MAX_TAG_CHARS};
use crate::{Client, Error, RemoteRun};

#[derive(Default)]
pub(crate) struct Outbox {
    pub(crate) items: Vec<Item>,
    pub(crate) sent_points: u64,
    pub(crate) refused: u64,
    refused_keys: HashSet<String>,
    warned: HashSet<String>,
}

impl Outbox {
    pub(crate) fn push(&mut self, item: Item) {
        let item = match item {
            Item::Metric(point) => Item::Metric(match self.key(&point.key) {
                Cow::Owned(key) => Point { key: key.into(), ..point },
                Cow::Borrowed(_) => point,
            }),
            Item::Param(key, value) => {
                Item::Param(self.key(&key).into(), self.value(&key, value, MAX_PARAM_CHARS))
            }
            Item::Tag(key, value) => {
                Item::Tag(self.key(&key).into(), self.value(&key, value, MAX_TAG_CHARS))
            }
        };
        self.items.push(item);
    }

    pub(crate) fn send(&mut self, client: &Client, remote: &RemoteRun) -> Result<(), Error> {
        let items = std::mem::take(&mut self.items);
        batch::requests(&items).try_for_each(|request| self.send_or_halve(client, remote, request))
    }

    /// The server refuses a whole request for one bad item, which halving finds.
    fn send_or_halve(
        &mut self,
        client: &Client,
        remote: &RemoteRun,
        items: &[Item],
    ) -> Result<(), Error> {
        let is_refused = |item: &Item| matches!(item, Item::Metric(point) if self.refused_keys.contains(&*point.key));
        let wanted: Vec<_> = items.iter().filter(|item| !is_refused(item)).cloned().collect();
        self.refused += (items.len() - wanted.len()) as u64;
        let error = match if wanted.is_empty() { Ok(()) } else { client.send(&remote.id, &wanted) }
        {
            Ok(()) => {
                self.sent_points +=
                    wanted.iter().filter(|item| matches!(item, Item::Metric(_))).count() as u64;
                return Ok(());
            }
            Err(error @ Error::Refused { status: 413, .. }) if wanted.len() > 1 => error,
            Err(error) if error.has_code("INVALID_PARAMETER_VALUE") => error,
            Err(error) => return Err(error),
        };
        let [item] = &wanted[..] else {
            let (first, second) = wanted.split_at(wanted.len() / 2);
            return self
                .send_or_halve(client, remote, first)
                .and_then(|()| self.send_or_halve(client, remote, second));
        };
        // A deleted run refuses everything in the same words, and that must not count as sent.
        if client.run(&remote.id)?.is_deleted {
            return Err(Error::Deleted { what: "run", name: remote.id.clone() });
        }
        let (kind, key) = item.kind_and_key();
        self.refused += 1;
        if self.warned.insert(format!("{kind} {key}")) {
            log::warn!("the {kind} {key:?} stays in the journal only: {error}");
        }
        if let Item::Metric(_) = item {
            self.refused_keys.insert(key.into());
        }
        Ok(())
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
