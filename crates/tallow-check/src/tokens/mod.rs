//! The suite `tokens`: token files, from their indexes to a falling loss.

mod files;
mod ids;
mod labels;
mod shares;

use tallow_tokens::{TokenBatch, TokenRows};

use self::files::Sources;
use crate::learning;
use crate::rows::{self, NextToken, Rows, View};
use crate::session::Session;

pub(crate) fn run(session: &mut Session<'_>) -> Option<()> {
    let Sources { opened, each_once, summaries, config } =
        session.obtain("shards", files::open_and_verify)?;
    let train = &opened.data.train;
    session.check("labels", |_| labels::verify(&opened.splits[0].1, &config));
    session.check("data", |session| {
        session.find(ids::findings(&opened, &config)?);
        session.find(shares::findings(&summaries));
        Ok(rows::judge(session, &opened))
    });
    session.check("ranks", |session| {
        Ok(rows::cover_an_epoch(session, &each_once)? + &shares::verify(train, &summaries)?)
    });
    session.check("loading", |session| rows::load_as_the_job(session, train, config.batch_size));
    learning::run(session, &NextToken::new(opened))
}

impl Rows for TokenRows {
    const NOUN: &str = "row";
    const IS_ALIGNED: bool = false;

    fn seq_len(&self) -> usize {
        self.seq_len()
    }

    fn view(batch: &TokenBatch) -> View<'_> {
        let TokenBatch { inputs, labels, mask, rows, real_rows, .. } = batch;
        View { inputs, labels, mask: mask.as_ref(), numbers: rows, real_rows: *real_rows }
    }

    fn place_of(&self, row: u64) -> Option<String> {
        let (file, tokens) = self.locate(row).ok()?.into_iter().next()?;
        Some(format!("the row at token {} of {}", tokens.start, file.path().display()))
    }
}
