//! The filter `tojson` of transformers' templates, which writes as Python's `json.dumps` does.

use std::fmt::Write;

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Error, ErrorKind, Value};

use super::chat::{entries, items};

const MAX_DEPTH: usize = 128;
const MAX_INDENT: usize = 64;

pub(super) fn tojson(value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent: Option<usize> = options.get("indent")?;
    let (comma, colon) = match options.get::<Option<Vec<String>>>("separators")?.as_deref() {
        Some([comma, colon]) => (comma.clone(), colon.clone()),
        Some(_) => return Err(invalid("`separators` must be two strings")),
        None if indent.is_some() => (",".into(), ": ".into()),
        None => (", ".into(), ": ".into()),
    };
    if indent.is_some_and(|spaces| spaces > MAX_INDENT) {
        return Err(invalid("`indent` is too large"));
    }
    let mut writer = Writer {
        json: String::new(),
        indent,
        comma,
        colon,
        is_ascii: options.get::<Option<bool>>("ensure_ascii")?.unwrap_or(false),
        sorts_keys: options.get::<Option<bool>>("sort_keys")?.unwrap_or(false),
    };
    options.assert_all_used()?;
    writer.value(value, 0)?;
    Ok(writer.json)
}

fn invalid(cause: &'static str) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause)
}

struct Writer {
    json: String,
    indent: Option<usize>,
    comma: String,
    colon: String,
    is_ascii: bool,
    sorts_keys: bool,
}

impl Writer {
    fn value(&mut self, value: &Value, depth: usize) -> Result<(), Error> {
        match value.kind() {
            _ if depth > MAX_DEPTH => return Err(invalid("the value is nested too deeply")),
            ValueKind::None => self.json.push_str("null"),
            ValueKind::Bool => self.json.push_str(if value.is_true() { "true" } else { "false" }),
            ValueKind::Number if value.is_integer() => self.json.push_str(&value.to_string()),
            ValueKind::Number => self.json.push_str(&float(value.clone().try_into()?)),
            ValueKind::String => self.string(value.as_str().unwrap_or_default()),
            ValueKind::Seq | ValueKind::Iterable => {
                let members = items(value).map(|item| (None, item)).collect();
                self.members(['[', ']'], members, depth)?;
            }
            ValueKind::Map => {
                let mut members: Vec<_> =
                    entries(value).map(|(key, item)| (Some(key), item)).collect();
                if self.sorts_keys {
                    members.sort_by(|one, other| one.0.cmp(&other.0));
                }
                self.members(['{', '}'], members, depth)?;
            }
            _ => return Err(invalid("`tojson` was given a value that is not defined")),
        }
        Ok(())
    }

    /// Those of a list have no keys.
    fn members(
        &mut self,
        [open, close]: [char; 2],
        members: Vec<(Option<Value>, Value)>,
        depth: usize,
    ) -> Result<(), Error> {
        self.json.push(open);
        for (number, (key, value)) in members.iter().enumerate() {
            if number > 0 {
                self.json.push_str(&self.comma);
            }
            self.new_line(depth + 1);
            if let Some(key) = key {
                self.string(&key.to_string());
                self.json.push_str(&self.colon);
            }
            self.value(value, depth + 1)?;
        }
        if !members.is_empty() {
            self.new_line(depth);
        }
        self.json.push(close);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if let Some(spaces) = self.indent {
            self.json.push('\n');
            self.json.push_str(&" ".repeat(spaces * depth));
        }
    }

    fn string(&mut self, text: &str) {
        for letter in serde_json::Value::from(text).to_string().chars() {
            if !self.is_ascii || letter <= '~' {
                self.json.push(letter);
                continue;
            }
            for unit in letter.encode_utf16(&mut [0; 2]) {
                let _ = write!(self.json, "\\u{unit:04x}");
            }
        }
    }
}

/// Python and Rust turn to an exponent at the same sizes, but Python gives it a sign and two digits.
fn float(number: f64) -> String {
    let text = format!("{number:?}");
    match text
        .split_once('e')
        .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)))
    {
        Some((digits, power)) => format!("{digits}e{power:+03}"),
        None => text.replace("inf", "Infinity"),
    }
}
