//! The suite `scenes`: posed photos, from their camera files to a model that predicts views.

mod batches;
mod conventions;
mod data;
mod features;
mod files;
mod geometry;
mod inspection;
mod matching;
mod model;
mod picture;
mod pose_fit;
mod rays;
mod sample;

use crate::learning;
use crate::session::Session;

pub(crate) const CHECKS: &[&str] = &["files", "data", "shapes", "ranks", "loading"];

pub(crate) fn run(session: &mut Session<'_>) -> Option<()> {
    let opened = session.obtain("files", files::open_and_verify)?;
    session.check("data", |session| data::judge(session, &opened));
    let task = session.obtain("shapes", |session| {
        session.report.contact_sheet = Some(batches::contact_sheet(&opened)?);
        let detail = batches::verify_buckets(&opened)?;
        Ok((batches::task(&opened)?, detail))
    })?;
    session.check("ranks", |session| batches::cover_an_epoch(session, &opened));
    session.check("loading", |session| batches::load_as_the_job(session, &opened));
    learning::run(session, &task)
}
