//! The suite `go`: token shards, from their checksums to a falling loss.

mod labels;
pub(crate) mod sample;
mod shards;

pub(crate) use self::shards::{Shards, verify};
use crate::learning;
use crate::rows::{self, NextToken};
use crate::session::Session;

pub(crate) fn run(session: &mut Session<'_>) -> Option<()> {
    let shards = session.obtain("shards", shards::open_and_verify)?;
    run_after_shards(session, shards)
}

pub(crate) fn run_after_shards(session: &mut Session<'_>, shards: Shards) -> Option<()> {
    let Shards { opened, config } = shards;
    let train = &opened.data.train;
    session.check("labels", |_| labels::verify(&opened, &config));
    session.check("data", |session| Ok(rows::judge(session, &opened)));
    session.check("ranks", |session| rows::cover_an_epoch(session, train));
    session.check("loading", |session| rows::load_as_the_job(session, train, config.batch_size));
    learning::run(session, &NextToken::new(opened))
}
