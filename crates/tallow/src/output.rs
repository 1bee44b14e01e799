//! Standard output: JSON Lines for scripts, or a table for people.

use std::io::{self, BufWriter, Stdout, Write};

use anyhow::{Context, Result};
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use crate::table::Table;

/// A pipe takes this much at once.
const BUFFER_BYTES: usize = 1 << 16;

pub struct Output {
    json: bool,
    table: Table,
    stdout: BufWriter<Stdout>,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self {
            json,
            table: Table::default(),
            stdout: BufWriter::with_capacity(BUFFER_BYTES, io::stdout()),
        }
    }

    pub fn is_json(&self) -> bool {
        self.json
    }

    /// One item: a line of JSON, or a row of the table that [`finish`](Self::finish) prints.
    #[cfg(feature = "data")]
    pub fn item(
        &mut self,
        json: &impl Serialize,
        row: impl IntoIterator<Item = (&'static str, String)>,
    ) -> Result<()> {
        if self.json {
            return self.json(json);
        }
        self.table.push(row);
        Ok(())
    }

    /// It is written as it is made, since a batch's text is several times its size.
    pub fn json(&mut self, item: &impl Serialize) -> Result<()> {
        let written = item.serialize(&mut Serializer::with_formatter(&mut self.stdout, NoControls));
        written.map_err(io::Error::from).context("cannot write to standard output")?;
        self.text("\n")
    }

    pub fn text(&mut self, text: &str) -> Result<()> {
        self.stdout.write_all(text.as_bytes()).context("cannot write to standard output")
    }

    /// For `write!` and `writeln!`.
    #[cfg(feature = "data")]
    pub fn write_fmt(&mut self, text: std::fmt::Arguments<'_>) -> Result<()> {
        self.stdout.write_fmt(text).context("cannot write to standard output")
    }

    /// Prints those that have rows, an empty line between them.
    #[cfg(feature = "data")]
    pub fn tables(&mut self, tables: &[Table]) -> Result<()> {
        let rendered = tables.iter().map(Table::render).filter(|text| !text.is_empty());
        self.text(&rendered.collect::<Vec<_>>().join("\n"))
    }

    /// Prints the rows so far, and flushes.
    pub fn finish(&mut self) -> Result<()> {
        let table = std::mem::take(&mut self.table);
        self.text(&table.render())?;
        self.stdout.flush().context("cannot write to standard output")
    }
}

/// Also escapes the control characters that JSON allows in strings, since terminals obey them.
struct NoControls;

impl Formatter for NoControls {
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut start = 0;
        for (at, control) in text.char_indices().filter(|(_, character)| character.is_control()) {
            write!(out, "{}\\u{:04x}", &text[start..at], u32::from(control))?;
            start = at + control.len_utf8();
        }
        out.write_all(&text.as_bytes()[start..])
    }
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// JSON has no NaN or infinity, so those are the strings that protobuf's JSON and MLflow use.
#[cfg(feature = "data")]
pub fn json_number(value: f64) -> serde_json::Value {
    match value {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ if value.is_nan() => "NaN".into(),
        _ => value.into(),
    }
}
