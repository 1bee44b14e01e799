//! A chat template, in the Jinja environment that transformers gives it.

use std::collections::BTreeMap;
use std::fmt::Write;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, Value, context};

use super::tojson::tojson;

/// These stand around what a `{% generation %}` block wrote. Unicode keeps their first and last
/// characters out of text.
pub(super) const ANSWER_BEGINS: &str = "\u{fdd0}begin\u{fdd1}";
pub(super) const ANSWER_ENDS: &str = "\u{fdd0}end\u{fdd1}";

/// The instructions that one rendering may take.
const FUEL: u64 = 1 << 26;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rendering {
    /// As the model is trained on it.
    Plain,
    /// With the header that asks for an answer at its end.
    Prompt,
    /// With [`ANSWER_BEGINS`] and [`ANSWER_ENDS`].
    Marked,
}

pub(super) struct Template {
    environment: Environment<'static>,
    /// Whether it has `{% generation %}` blocks.
    pub(super) marks_answers: bool,
}

impl Template {
    /// The error is the cause.
    pub(super) fn new(
        source: &str,
        special_tokens: &BTreeMap<String, String>,
    ) -> Result<Self, String> {
        let source = source.replace("\r\n", "\n");
        let plain = with_generation_as_filter(&source, "string");
        let marked = with_generation_as_filter(&source, "mark_answer");
        let marks_answers = plain != marked;
        let mut environment = environment().map_err(describe)?;
        for (name, text) in special_tokens {
            environment.add_global(name.clone(), text);
        }
        environment.add_template_owned("plain", plain).map_err(describe)?;
        environment.add_template_owned("marked", marked).map_err(describe)?;
        Ok(Self { environment, marks_answers })
    }

    pub(super) fn render(
        &self,
        messages: &[Value],
        tools: &Value,
        rendering: Rendering,
    ) -> Result<String, String> {
        let name = if rendering == Rendering::Marked { "marked" } else { "plain" };
        let variables = context! {
            messages => Value::from(messages),
            tools => tools.clone(),
            documents => Value::from(()),
            add_generation_prompt => rendering == Rendering::Prompt,
        };
        let template = self.environment.get_template(name).map_err(describe)?;
        template.render(variables).map_err(describe)
    }
}

fn describe(error: Error) -> String {
    let cause = error.detail().map_or_else(|| error.kind().to_string(), Into::into);
    format!("the chat template fails on its line {}: {cause}", error.line().unwrap_or(1))
}

fn environment() -> Result<Environment<'static>, Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_fuel(Some(FUEL));
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_filter("tojson", tojson);
    environment.add_filter("mark_answer", |text: &str| [ANSWER_BEGINS, text, ANSWER_ENDS].concat());
    // minijinja takes none as iterable, and only lists as sequences.
    environment.add_test("iterable", |value: &Value| !value.is_none() && value.try_iter().is_ok());
    environment.add_test("sequence", |value: &Value| {
        use ValueKind::{Map, Seq, String, Undefined};
        matches!(value.kind(), Map | Seq | String | Undefined)
    });
    environment.add_function("raise_exception", |message: String| -> Result<Value, Error> {
        Err(Error::new(ErrorKind::InvalidOperation, message))
    });
    // One time serves all chats, so that two renderings of a chat agree.
    let now = chrono::Local::now().naive_local();
    environment.add_function("strftime_now", move |format: &str| -> Result<String, Error> {
        let mut text = String::new();
        write!(text, "{}", now.format(format))
            .map_err(|_| Error::new(ErrorKind::InvalidOperation, "unknown format of a time"))?;
        Ok(text)
    });
    Ok(environment)
}

/// minijinja takes no new tags. A filter's block treats white space as `{% generation %}` does.
fn with_generation_as_filter(source: &str, filter: &str) -> String {
    let rewritten = source.split("{%").enumerate().map(|(number, piece)| {
        let tag = piece.split_once("%}").filter(|_| number > 0).map_or("", |(tag, _)| tag);
        match tag.trim_matches(['-', '+']).trim() {
            "generation" => piece.replacen("generation", &format!("filter {filter}"), 1),
            "endgeneration" => piece.replacen("endgeneration", "endfilter", 1),
            _ => piece.into(),
        }
    });
    rewritten.collect::<Vec<_>>().join("{%")
}
