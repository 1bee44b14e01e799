//! The parts of TensorBoard's messages that are written. `lib.rs` lists them.

use std::collections::BTreeMap;
use std::io::{self, Write};

use dbg_log::Point;
use prost::Message;

use crate::LoggedImage;

const START: i32 = 1;
const RGB: i32 = 3;
/// Whole numbers from here on, such as seeds, would be rounded by a double.
const LEAST_INEXACT: f64 = (1u64 << 53) as f64;

#[derive(Message)]
pub(super) struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(int64, tag = "2")]
    step: i64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Values>,
    #[prost(message, optional, tag = "7")]
    session_log: Option<SessionLog>,
}

#[derive(Message)]
struct SessionLog {
    #[prost(int32, tag = "1")]
    status: i32,
}

#[derive(Message)]
struct Values {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Value>,
}

#[derive(Message)]
struct Value {
    #[prost(string, tag = "1")]
    tag: String,
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
    #[prost(message, optional, tag = "4")]
    image: Option<Image>,
    #[prost(message, optional, tag = "9")]
    metadata: Option<Metadata>,
}

#[derive(Message)]
struct Image {
    #[prost(uint32, tag = "1")]
    height: u32,
    #[prost(uint32, tag = "2")]
    width: u32,
    #[prost(int32, tag = "3")]
    colorspace: i32,
    #[prost(bytes = "vec", tag = "4")]
    png: Vec<u8>,
}

#[derive(Message)]
struct Metadata {
    #[prost(message, required, tag = "1")]
    plugin_data: PluginData,
}

#[derive(Message)]
struct PluginData {
    #[prost(string, tag = "1")]
    plugin_name: String,
    #[prost(message, required, tag = "2")]
    content: HparamsData,
}

#[derive(Message)]
struct HparamsData {
    #[prost(message, required, tag = "3")]
    session_start_info: SessionStart,
}

#[derive(Message)]
struct SessionStart {
    #[prost(btree_map = "string, message", tag = "1")]
    hparams: BTreeMap<String, Hparam>,
}

/// `google.protobuf.Value`.
#[derive(PartialEq, Message)]
struct Hparam {
    #[prost(double, optional, tag = "2")]
    number: Option<f64>,
    #[prost(string, optional, tag = "3")]
    text: Option<String>,
}

impl Hparam {
    /// As a number where it is one, so that TensorBoard can sort and plot by it.
    fn of(text: &str) -> Self {
        let number = text.parse().ok().filter(|number: &f64| number.abs() < LEAST_INEXACT);
        Self { number, text: number.is_none().then(|| text.into()) }
    }
}

impl Event {
    fn at(timestamp_ms: u64, step: u64) -> Self {
        let step = step.try_into().unwrap_or(i64::MAX);
        Self { wall_time: timestamp_ms as f64 / 1000.0, step, ..Self::default() }
    }

    fn with(self, values: impl IntoIterator<Item = Value>) -> Self {
        Self { summary: Some(Values { values: values.into_iter().collect() }), ..self }
    }

    pub(super) fn version(timestamp_ms: u64) -> Self {
        Self { file_version: Some("brain.Event:2".into()), ..Self::at(timestamp_ms, 0) }
    }

    /// TensorBoard drops the points that it has from this step on.
    pub(super) fn start(timestamp_ms: u64, step: u64) -> Self {
        Self { session_log: Some(SessionLog { status: START }), ..Self::at(timestamp_ms, step) }
    }

    pub(super) fn params(
        timestamp_ms: u64,
        step: u64,
        params: &BTreeMap<String, String>,
    ) -> Option<Self> {
        let hparams = params.iter().map(|(key, text)| (key.clone(), Hparam::of(text))).collect();
        let content = HparamsData { session_start_info: SessionStart { hparams } };
        let plugin_data = PluginData { plugin_name: "hparams".into(), content };
        let tag = "_hparams_/session_start_info".into();
        let value = Value { tag, metadata: Some(Metadata { plugin_data }), ..Value::default() };
        (!params.is_empty()).then(|| Self::at(timestamp_ms, step).with([value]))
    }

    pub(super) fn image(logged: &LoggedImage, png: Vec<u8>) -> Self {
        let image = Image { height: logged.height, width: logged.width, colorspace: RGB, png };
        let value = Value { tag: logged.key.to_string(), image: Some(image), ..Value::default() };
        Self::at(logged.timestamp_ms, logged.step).with([value])
    }

    pub(super) fn write(&self, file: &mut impl Write) -> io::Result<()> {
        tallow_tfrecord::write_record(file, &self.encode_to_vec())
    }
}

/// Writes points as events. One event is filled again and again, so that no key is allocated twice.
#[derive(Debug, Default)]
pub(super) struct ScalarWriter {
    event: Event,
    bytes: Vec<u8>,
}

impl ScalarWriter {
    /// Each step's points make one event.
    pub(super) fn write(&mut self, points: &[Point], file: &mut impl Write) -> io::Result<()> {
        for of_step in points.chunk_by(|point, next| point.step == next.step) {
            let mut values = self.event.summary.take().unwrap_or_default().values;
            values.resize_with(of_step.len(), Value::default);
            for (value, point) in values.iter_mut().zip(of_step) {
                value.tag.clear();
                value.tag.push_str(&point.key);
                value.simple_value = Some(point.value as f32);
            }
            self.event = Event::at(of_step[0].timestamp_ms, of_step[0].step);
            self.event.summary = Some(Values { values });
            self.bytes.clear();
            self.event.encode(&mut self.bytes)?;
            tallow_tfrecord::write_record(&mut *file, &self.bytes)?;
        }
        Ok(())
    }
}
