//! The check `data` for tokens: what the survey's sample says of the records.

use tallow_tokens::{Split, TokenRows};

use super::survey::{Address, Padding, Sampled, WINDOW};
use super::{Opened, origin};
use crate::finding::{Finding, Share};
use crate::session::Session;

/// Each of these faults is reported once it affects this share of a split. Sound corpora have a
/// little of each.
const CONSTANT: f64 = 0.01;
const SHARED: f64 = 0.01;
const REPEATED: f64 = 0.05;
/// Sound text shares far more windows, such as licences and menus, than whole records.
const SHARED_WINDOWS: f64 = 0.1;
const REPEATED_WINDOWS: f64 = 0.25;
const PADDED: f64 = 0.25;
/// With this share of constant records, training is pointless.
const NEARLY_ALL: f64 = 0.9;

struct SplitSample<'a> {
    opened: &'a Opened,
    split: Split,
    records: Vec<&'a Sampled>,
}

pub(crate) fn judge(session: &mut Session<'_>, opened: &Opened) -> String {
    let mut sizes = Vec::new();
    for &(split, _) in &opened.splits {
        let records = opened.survey.sample.iter().filter(|record| record.address.0 == split);
        let sample = SplitSample { opened, split, records: records.collect() };
        session.find(sample.shared());
        // A single record shows no pattern, and the last record of packed data is rightly mostly
        // padding.
        if sample.records.len() > 1 {
            let constant = sample.constant();
            let is_explained = constant.as_ref().is_some_and(|finding| finding.is_fatal);
            session.find(constant);
            if !is_explained {
                session.find(sample.repeated().into_iter().chain(sample.padded()));
            }
        }
        sizes.push(format!("{} of {split}", sample.records.len()));
    }
    format!(
        "looked for shared, repeated, constant and mostly padded {}s in a sample of {}",
        origin::noun(opened.data.train.dataset()),
        sizes.join(", ")
    )
}

impl SplitSample<'_> {
    fn shared(&self) -> Option<Finding> {
        let least = if self.compares_windows() { SHARED_WINDOWS } else { SHARED };
        let (share, example) = self.having(|record| record.shared.is_some(), least)?;
        let copy = example.shared?;
        Some(Finding::warning(format!(
            "{} are also in {}, so {}'s loss would look better than it is; {}; split the \
             data again, with repeats removed first",
            self.counting(share),
            copy.0,
            self.split,
            self.likeness(example.address, copy)
        )))
    }

    fn constant(&self) -> Option<Finding> {
        let (share, example) = self.having(|record| record.constant.is_some(), CONSTANT)?;
        let text = format!(
            "{} are constant; {} is nothing but the id {}; look at the program that wrote them, \
             and at the setting `feature`",
            self.counting(share),
            self.name(example.address),
            example.constant?
        );
        Some(Finding::fatal_if(self.split == Split::Train && share.reaches(NEARLY_ALL), text))
    }

    fn repeated(&self) -> Option<Finding> {
        let is_repeated = |record: &Sampled| record.repeat.is_some() && record.constant.is_none();
        let least = if self.compares_windows() { REPEATED_WINDOWS } else { REPEATED };
        let (share, example) = self.having(is_repeated, least)?;
        let are_alike = self.records.iter().all(|record| record.hash == example.hash);
        let seen = match are_alike {
            true => {
                format!("all {} sampled {} {}s are alike", share.whole, self.split, self.noun())
            }
            false => format!("{} are repeated", self.counting(share)),
        };
        let text = format!(
            "{seen}; {}; look for a shard that is there twice or a writer that reuses its \
             buffer, and remove the repeats",
            self.likeness(example.address, example.repeat?)
        );
        Some(Finding::fatal_if(self.split == Split::Train && are_alike, text))
    }

    fn padded(&self) -> Option<Finding> {
        let is_padded =
            |record: &Sampled| record.padding != Padding::Little && record.constant.is_none();
        let (share, example) =
            self.having(is_padded, PADDED).filter(|(share, _)| share.part > 1)?;
        let remedy = match example.padding {
            Padding::Unmasked(id) => {
                format!("no mask hides it from the loss, so set `pad_id = {id}`, and pack")
            }
            _ => "pack".into(),
        };
        Some(Finding::warning(format!(
            "{} are mostly padding, such as {}; {remedy} several documents into a {} or shorten \
             `seq_len`",
            self.counting(share),
            self.name(example.address),
            self.noun()
        )))
    }

    /// The share of the records that have a property, and the first of them, if it reaches `least`.
    fn having(&self, has: impl Fn(&Sampled) -> bool, least: f64) -> Option<(Share, &Sampled)> {
        let found: Vec<_> = self.records.iter().copied().filter(|record| has(record)).collect();
        let share = Share::of(found.len(), self.records.len());
        share.reaches(least).then(|| (share, found[0]))
    }

    fn rows(&self) -> &TokenRows {
        self.opened.data.train.dataset()
    }

    fn noun(&self) -> &'static str {
        origin::noun(self.rows())
    }

    fn counting(&self, share: Share) -> String {
        share.counting(&format!("sampled {} {}s", self.split, self.noun()))
    }

    fn compares_windows(&self) -> bool {
        !self.rows().are_records() && self.rows().seq_len() >= 2 * WINDOW
    }

    fn likeness(&self, original: Address, copy: Address) -> String {
        let verb = match self.compares_windows() {
            true => format!("has {WINDOW} tokens in a row in common with"),
            false => "equals".into(),
        };
        format!("{} {verb} {}", self.name(original), self.name(copy))
    }

    fn name(&self, (split, number): Address) -> String {
        let loader = self.opened.splits.iter().find(|(found, _)| *found == split);
        let place = loader.and_then(|(_, loader)| origin::describe(loader.dataset(), number));
        place.unwrap_or_else(|| format!("{} {number} of {split}", self.noun()))
    }
}
