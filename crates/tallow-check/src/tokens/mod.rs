//! The suite `tokens`: token files, from their indexes to a falling loss.

mod files;
mod ids;
mod labels;
mod shares;

use self::files::{Sources, Verified};
use crate::rows::{self, NextToken};
use crate::session::Session;
use crate::{go, learning};

pub(crate) fn run(session: &mut Session<'_>) -> Option<()> {
    match session.obtain("shards", files::open_and_verify)? {
        Verified::Streams(sources) => run_after_shards(session, *sources),
        Verified::Records(shards) => go::run_after_shards(session, *shards),
    }
}

fn run_after_shards(session: &mut Session<'_>, sources: Sources) -> Option<()> {
    let Sources { opened, each_once, summaries, config } = sources;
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
