//! The suite `go`: token shards, from their checksums to a falling loss.

mod labels;
pub(crate) mod sample;
mod shards;

use tallow_go::{GoBatch, GoSplit};

use crate::learning;
use crate::rows::{self, NextToken, Rows, View};
use crate::session::Session;

pub(crate) fn run(session: &mut Session<'_>) -> Option<()> {
    let (opened, config) = session.obtain("shards", shards::open_and_verify)?;
    let train = &opened.data.train;
    session.check("labels", |_| labels::verify(&opened, &config));
    session.check("data", |session| Ok(rows::judge(session, &opened)));
    session.check("ranks", |session| rows::cover_an_epoch(session, train));
    session.check("loading", |session| rows::load_as_the_job(session, train, config.batch_size));
    learning::run(session, &NextToken::new(opened))
}

impl Rows for GoSplit {
    const NOUN: &str = "record";
    const IS_ALIGNED: bool = true;

    fn seq_len(&self) -> usize {
        self.seq_len()
    }

    fn view(batch: &GoBatch) -> View<'_> {
        let GoBatch { inputs, labels, mask, records, real_rows, .. } = batch;
        View { inputs, labels, mask: mask.as_ref(), numbers: records, real_rows: *real_rows }
    }

    fn place_of(&self, row: u64) -> Option<String> {
        let (path, number) = shards::locate(self, row)?;
        Some(format!("record {number} of {}", path.display()))
    }
}
