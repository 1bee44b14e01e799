//! What a journal holds, and its bytes (see `docs/reference/formats.md`).
//!
//! Every entry stands alone, with no table of keys: damage costs only the entries that it
//! touches, and a reader can start at any of them.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use dbg_log::{Point, Status};

use crate::{LoggedImage, frame};

/// One entry of a journal. Times are in milliseconds since 1970.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields' names say it")]
pub enum Entry {
    /// The first entry.
    Start { timestamp_ms: u64, id: String, experiment: String, name: String },
    /// Up to 1,000 points of one report.
    Points(Vec<Point>),
    /// One of the run's settings.
    Param { key: String, value: String },
    /// A label on the run.
    Tag { key: String, value: String },
    /// A file was copied to [`RunInfo::artifact`](crate::RunInfo::artifact).
    Artifact { name: String },
    /// The run was reopened to go on after `step`. Later steps may stand before this too.
    Resume { timestamp_ms: u64, step: u64 },
    /// The run ended.
    End { timestamp_ms: u64, status: Status },
    /// An image was written to [`RunInfo::image_path`](crate::RunInfo::image_path).
    Image(LoggedImage),
}

const START: u8 = 1;
pub(crate) const POINTS: u8 = 2;
const PARAM: u8 = 3;
const TAG: u8 = 4;
const ARTIFACT: u8 = 5;
const RESUME: u8 = 6;
const END: u8 = 7;
const IMAGE: u8 = 8;

const STATUSES: [Status; 3] = [Status::Finished, Status::Failed, Status::Killed];
const POINTS_IN_ENTRY: usize = 1000;
/// Longer text is cut, so that no entry passes the frame's limit.
pub(crate) const MAX_TEXT_BYTES: usize = 1 << 22;
const MAX_KEY_BYTES: usize = 1 << 13;
pub(crate) const END_FRAME_BYTES: usize = frame::OVERHEAD_BYTES + 17;

/// The time now, as entries hold it.
pub(crate) fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

pub(crate) fn append_points(out: &mut Vec<u8>, points: &[Point]) {
    let reports = points.chunk_by(|a, b| a.timestamp_ms == b.timestamp_ms);
    for points in reports.flat_map(|report| report.chunks(POINTS_IN_ENTRY)) {
        frame::append(out, |out| {
            out.push(POINTS);
            out.extend(points[0].timestamp_ms.to_le_bytes());
            for point in points {
                out.extend(point.step.to_le_bytes());
                out.extend(point.value.to_le_bytes());
                append_text(out, &point.key, MAX_KEY_BYTES);
            }
        });
    }
}

fn append_text(out: &mut Vec<u8>, text: &str, most_bytes: usize) {
    let text = &text[..text.floor_char_boundary(most_bytes)];
    out.extend((text.len() as u32).to_le_bytes());
    out.extend_from_slice(text.as_bytes());
}

impl Entry {
    pub(crate) fn append_to(&self, out: &mut Vec<u8>) {
        let (kind, numbers, texts): (u8, &[u64], &[&str]) = match self {
            Self::Points(points) => return append_points(out, points),
            Self::Start { timestamp_ms, id, experiment, name } => {
                (START, &[*timestamp_ms], &[id, experiment, name])
            }
            Self::Param { key, value } => (PARAM, &[], &[key, value]),
            Self::Tag { key, value } => (TAG, &[], &[key, value]),
            Self::Artifact { name } => (ARTIFACT, &[], &[name]),
            Self::Image(LoggedImage { key, step, timestamp_ms, height, width, file, checksum }) => {
                (
                    IMAGE,
                    &[*timestamp_ms, *step, (*height).into(), (*width).into(), (*checksum).into()],
                    &[key, file],
                )
            }
            Self::Resume { timestamp_ms, step } => (RESUME, &[*timestamp_ms, *step], &[]),
            Self::End { timestamp_ms, status } => {
                (END, &[*timestamp_ms, status_code(*status)], &[])
            }
        };
        frame::append(out, |out| {
            out.push(kind);
            out.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
            texts.iter().for_each(|text| append_text(out, text, MAX_TEXT_BYTES));
        });
    }

    pub(crate) fn decode(frame: &[u8], recent_keys: &mut RecentKeys) -> Option<Self> {
        let (&kind, rest) = frame::body(frame)?.split_first()?;
        let mut body = Body(rest);
        let entry = match kind {
            START => Self::Start {
                timestamp_ms: body.number()?,
                id: body.text()?.into(),
                experiment: body.text()?.into(),
                name: body.text()?.into(),
            },
            POINTS => {
                let timestamp_ms = body.number()?;
                let mut points = Vec::with_capacity(recent_keys.last_count);
                while !body.0.is_empty() {
                    let step = body.number()?;
                    let value = f64::from_bits(body.number()?);
                    let key = recent_keys.share(points.len(), body.bytes()?)?;
                    points.push(Point { key, step, value, timestamp_ms });
                }
                recent_keys.last_count = points.len();
                Self::Points(points)
            }
            PARAM => Self::Param { key: body.text()?.into(), value: body.text()?.into() },
            TAG => Self::Tag { key: body.text()?.into(), value: body.text()?.into() },
            // A journal from elsewhere must not make its reader open a file outside the run.
            ARTIFACT => {
                Self::Artifact { name: body.text().filter(|name| is_file_name(name))?.into() }
            }
            RESUME => Self::Resume { timestamp_ms: body.number()?, step: body.number()? },
            END => Self::End {
                timestamp_ms: body.number()?,
                status: *STATUSES.get(body.number()? as usize)?,
            },
            IMAGE => Self::Image(LoggedImage {
                timestamp_ms: body.number()?,
                step: body.number()?,
                height: body.number()?.try_into().ok()?,
                width: body.number()?.try_into().ok()?,
                checksum: body.number()?.try_into().ok()?,
                key: body.text()?.into(),
                file: body.text().filter(|name| is_file_name(name))?.into(),
            }),
            _ => return None,
        };
        body.0.is_empty().then_some(entry)
    }
}

/// A status is stored as its position in [`STATUSES`].
fn status_code(status: Status) -> u64 {
    STATUSES.iter().take_while(|&&known| known != status).count() as u64
}

fn is_file_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains('/')
}

/// The key that each position in an entry of points had last. A loop logs the same keys in the same
/// order at every step, so most points can share theirs rather than allocate it.
#[derive(Debug, Default)]
pub(crate) struct RecentKeys {
    keys: Vec<Arc<str>>,
    /// How many points the last such entry had.
    last_count: usize,
}

impl RecentKeys {
    /// Positions must come in order from 0. `None` if the bytes are not UTF-8.
    fn share(&mut self, position: usize, bytes: &[u8]) -> Option<Arc<str>> {
        match self.keys.get_mut(position) {
            Some(key) if key.as_bytes() == bytes => {}
            Some(key) => *key = str::from_utf8(bytes).ok()?.into(),
            None => self.keys.push(str::from_utf8(bytes).ok()?.into()),
        }
        Some(Arc::clone(&self.keys[position]))
    }
}

struct Body<'a>(&'a [u8]);

impl<'a> Body<'a> {
    fn number(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(*self.0.split_off(..8)?.first_chunk()?))
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = u32::from_le_bytes(*self.0.split_off(..4)?.first_chunk()?);
        self.0.split_off(..length as usize)
    }

    fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }
}
