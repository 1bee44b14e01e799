//! `tallow records`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{Args, Subcommand};
use serde::{Serialize, Serializer};
use serde_json::json;
use tallow_tfrecord::{
    Compression, Error, ReadOptions, Reader, SequenceExample, ShippedIndex, Values, Writer,
};

use crate::output::{Output, json_number};
use crate::table::{Table, abridged};
use crate::{Usage, stderr};

#[derive(Subcommand)]
pub enum Command {
    /// Show each file's compression, number of records and features
    #[command(after_help = "Example:\n  tallow records info data/go/val/part-00000.tfrecord")]
    Info {
        /// TFRecord files, or folders of them
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        limit: LengthLimit,
    },
    /// Print a file's examples
    #[command(after_help = "Example:\n  tallow records cat part-00000.tfrecord --limit 1 --json")]
    Cat {
        /// A TFRecord file
        file: PathBuf,
        /// Stop after this many records
        #[arg(long = "limit", value_name = "N")]
        count: Option<u64>,
        #[command(flatten)]
        limit: LengthLimit,
    },
    /// Verify both checksums of every record
    #[command(after_help = "Example:\n  tallow records verify data/go")]
    Verify {
        /// TFRecord files, or folders of them
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        limit: LengthLimit,
    },
    /// Verify a dataset's shards and write their index beside them, to be shipped with the data
    #[command(after_help = "Example:\n  tallow records index data/go")]
    Index {
        /// A folder of shards, or of folders such as train and val
        dir: PathBuf,
        #[command(flatten)]
        limit: LengthLimit,
    },
    /// Write a file again with another compression, or without its damage
    #[command(
        after_help = "Example:\n  tallow records convert part.tfrecord.gz --out plain/part.tfrecord"
    )]
    Convert {
        /// A TFRecord file
        file: PathBuf,
        /// The file to write
        #[arg(long, value_name = "FILE")]
        out: PathBuf,
        /// none, gzip or zlib [default: gzip if the name ends in .gz, else none]
        #[arg(long, value_name = "KIND")]
        compression: Option<Compression>,
        /// Skip damage, and keep every sound record
        #[arg(long)]
        salvage: bool,
        #[command(flatten)]
        limit: LengthLimit,
    },
}

#[derive(Args)]
pub struct LengthLimit {
    /// The longest record that is read
    #[arg(long, value_name = "BYTES", default_value_t = ReadOptions::default().max_record_bytes)]
    max_record_bytes: u64,
}

impl LengthLimit {
    fn open(&self, path: &Path, skip_damage: bool) -> Result<Reader, Error> {
        let options = ReadOptions::default().with_max_record_bytes(self.max_record_bytes);
        Reader::with_options(path, options.with_skip_damage(skip_damage))
    }
}

impl Command {
    pub fn run(self, output: &mut Output) -> Result<()> {
        match self {
            Self::Info { files, limit } => for_each_file(&files, |path| info(path, &limit, output)),
            Self::Cat { file, count, limit } => cat(limit.open(&file, false)?, count, output),
            Self::Verify { files, limit } => {
                for_each_file(&files, |path| verify(path, &limit, output))
            }
            Self::Index { dir, limit } => index(&dir, &limit, output),
            Self::Convert { file, out, compression, salvage, limit } => {
                let reader = limit.open(&file, salvage)?;
                tallow_files::check_apart(&out, &file).map_err(|error| Usage(error.to_string()))?;
                let by_name = out.extension().is_some_and(|end| end.eq_ignore_ascii_case("gz"));
                let by_name = if by_name { Compression::Gzip } else { Compression::None };
                convert(reader, Writer::create(out, compression.unwrap_or(by_name))?, output)
            }
        }
    }
}

fn index(dir: &Path, limit: &LengthLimit, output: &mut Output) -> Result<()> {
    let bar = stderr::progress_bar().with_message("indexing");
    let ShippedIndex { path, shards, records, .. } =
        ShippedIndex::write(dir, limit.max_record_bytes, |done, total| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        })?;
    crate::list_files::after_indexing(dir)?;
    let path = path.display().to_string();
    output.item(
        &json!({"path": path, "shards": shards, "records": records}),
        [("path", path.clone()), ("shards", shards.to_string()), ("records", records.to_string())],
    )
}

/// Goes on after a file that `visit` finds unsound, and fails at the end.
fn for_each_file(paths: &[PathBuf], mut visit: impl FnMut(&Path) -> Result<bool>) -> Result<()> {
    let mut unsound = 0;
    for path in paths {
        let files = if tallow_files::Entry::is_folder(path) {
            tallow_files::walk(path, tallow_tfrecord::is_shard)?
        } else {
            vec![path.clone()]
        };
        ensure!(!files.is_empty(), "{}: no file in it is named like *.tfrecord", path.display());
        for file in files {
            unsound += usize::from(!visit(&file)?);
        }
    }
    ensure!(unsound == 0, "{unsound} file(s) are damaged or cannot be read");
    Ok(())
}

fn info(path: &Path, limit: &LengthLimit, output: &mut Output) -> Result<bool> {
    let mut records = 0u64;
    let mut features = BTreeMap::new();
    let mut lists = BTreeMap::new();
    let note = |kinds: &mut BTreeMap<String, &str>, name: &String, values: &Values| {
        if *values != Values::Unset && !kinds.contains_key(name) {
            kinds.insert(name.clone(), values.kind());
        }
    };
    let mut scan = || -> Result<Compression, Error> {
        let mut reader = limit.open(path, false)?;
        while let Some(record) = reader.next_record()? {
            records += 1;
            // A record need not be an example.
            let SequenceExample { context, feature_lists } =
                record.sequence_example().unwrap_or_default();
            context.iter().for_each(|(name, values)| note(&mut features, name, values));
            for (name, steps) in &feature_lists {
                steps.iter().for_each(|values| note(&mut lists, name, values));
            }
        }
        Ok(reader.compression())
    };
    let Ok(compression) = scan().inspect_err(|error| stderr::line("error", error)) else {
        return Ok(false);
    };
    let path = path.display().to_string();
    let listed = features.iter().map(|(name, kind)| format!("{name}:{kind}"));
    let listed = listed.chain(lists.iter().map(|(name, kind)| format!("{name}:[{kind}]")));
    output.item(
        &json!({"path": path, "compression": compression, "records": records, "features": features, "feature_lists": lists}),
        [
            ("path", path),
            ("compression", compression.to_string()),
            ("records", records.to_string()),
            ("features", listed.collect::<Vec<_>>().join(" ")),
        ],
    )?;
    Ok(true)
}

fn cat(mut reader: Reader, count: Option<u64>, output: &mut Output) -> Result<()> {
    for number in 0..count.unwrap_or(u64::MAX) {
        let Some(record) = reader.next_record()? else { break };
        let SequenceExample { context, feature_lists } = record.sequence_example()?;
        if output.is_json() {
            print_json(&context, &feature_lists, output)?;
            continue;
        }
        let steps = feature_lists.into_iter().flat_map(|(name, steps)| {
            steps
                .into_iter()
                .enumerate()
                .map(move |(step, values)| (format!("{name}[{step}]"), values))
        });
        let mut table = Table::default();
        for (name, values) in context.into_iter().chain(steps) {
            let record = number.to_string();
            let kind = values.kind().into();
            table.push([
                ("record", record),
                ("feature", name),
                ("kind", kind),
                ("values", as_text(&values)),
            ]);
        }
        output.text(&(table.render() + "\n"))?;
    }
    Ok(())
}

/// A feature's values, which are written as JSON without a copy.
struct JsonValues<'a>(&'a Values);

impl Serialize for JsonValues<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Values::Int64(list) => list.serialize(serializer),
            Values::Float(list) => {
                serializer.collect_seq(list.iter().map(|&number| json_number(number.into())))
            }
            Values::Bytes(list) => {
                serializer.collect_seq(list.iter().map(|bytes| BASE64_STANDARD.encode(bytes)))
            }
            Values::Unset => serializer.collect_seq(std::iter::empty::<i64>()),
        }
    }
}

#[derive(Serialize)]
struct JsonSequence<'a> {
    context: BTreeMap<&'a str, JsonValues<'a>>,
    feature_lists: BTreeMap<&'a str, Vec<JsonValues<'a>>>,
}

/// An example with no feature lists is printed as its features alone.
fn print_json(
    context: &BTreeMap<String, Values>,
    feature_lists: &BTreeMap<String, Vec<Values>>,
    output: &mut Output,
) -> Result<()> {
    let mut line = JsonSequence { context: BTreeMap::new(), feature_lists: BTreeMap::new() };
    for (name, values) in context {
        line.context.insert(name, JsonValues(values));
    }
    for (name, steps) in feature_lists {
        line.feature_lists.insert(name, steps.iter().map(JsonValues).collect());
    }
    if line.feature_lists.is_empty() { output.json(&line.context) } else { output.json(&line) }
}

fn as_text(values: &Values) -> String {
    let start = |bytes: &[u8]| {
        format!(
            "\"{}\"{}",
            bytes[..bytes.len().min(40)].escape_ascii(),
            if bytes.len() > 40 { "…" } else { "" }
        )
    };
    match values {
        Values::Int64(list) => abridged(list),
        Values::Float(list) => abridged(list),
        Values::Bytes(list) => abridged(list.iter().map(|bytes| start(bytes))),
        Values::Unset => String::new(),
    }
}

fn verify(path: &Path, limit: &LengthLimit, output: &mut Output) -> Result<bool> {
    let mut records = 0u64;
    let scan = limit.open(path, false).and_then(|mut reader| {
        while reader.next_record()?.is_some() {
            records += 1;
        }
        Ok(())
    });
    let path = path.display().to_string();
    let error = scan.err().map(|error| error.to_string());
    output.item(
        &json!({"path": path, "records": records, "ok": error.is_none(), "error": error}),
        [
            ("path", path),
            ("records", records.to_string()),
            ("result", error.clone().unwrap_or("ok".into())),
        ],
    )?;
    Ok(error.is_none())
}

fn convert(mut reader: Reader, mut writer: Writer, output: &mut Output) -> Result<()> {
    let mut records = 0u64;
    while let Some(record) = reader.next_record()? {
        writer.write(record.data())?;
        records += 1;
    }
    writer.finish()?;
    if let Some(damage) = reader.broken_stream() {
        log::warn!("{damage}: whatever followed the last record written is lost");
    }
    let skipped = reader.skipped_bytes();
    output.item(
        &json!({"records": records, "skipped_bytes": skipped}),
        [("records", records.to_string()), ("skipped bytes", skipped.to_string())],
    )
}
