//! A chunk of records to the ids and the loss mask of each.

use std::path::Path;

use minijinja::Value;
use minijinja::value::ValueKind;

use super::answers::AnswerFinder;
use super::chat::{Chat, field, is_absent, is_answer, items};
use super::config::TextConfig;
use super::encoder::{Encoder, Vocabulary};
use super::model_files::ModelFiles;
use super::read::Chunk;
use super::record::{Content, MESSAGES, Position, TOOLS, USUAL_COLUMNS};
use super::template::{Rendering, Template};
use crate::Error;
use crate::convert::columns::Unreadable;

/// All that turns a record into ids.
pub(super) struct Recipe<'a> {
    config: &'a TextConfig,
    pub(super) vocabulary: Vocabulary,
    eos: Option<u32>,
    /// A template that is missing or broken is an error only once a chat needs it.
    for_chats: Result<AnswerFinder, String>,
    /// Some models have a template of its own for chats with tools.
    for_tools: Option<Result<AnswerFinder, String>>,
}

impl<'a> Recipe<'a> {
    pub(super) fn open(config: &'a TextConfig) -> Result<Self, Error> {
        let files = ModelFiles::open(&config.tokenizer)?;
        let eos = if config.eos.is_some() { config.eos } else { files.eos()? };
        let special_tokens = files.special_tokens();
        let (for_chats, for_tools) = match &config.chat_template {
            Some(path) => (Some(tallow_files::read_text(path)?), None),
            None => (files.chat_template("default")?, files.chat_template("tool_use")?),
        };
        let vocabulary = Vocabulary::new(files.tokenizer)
            .map_err(|cause| Error::invalid(&files.path, cause.to_string()))?;
        if let Some(eos) = eos.filter(|&eos| eos > vocabulary.highest_id) {
            let problem = format!("must be an id up to {}, not {eos}", vocabulary.highest_id);
            return Err(Error::setting("eos", problem));
        }
        let finder = |source: String| {
            let template = Template::new(&source, &special_tokens)?;
            Ok(AnswerFinder::new(template, vocabulary.added_tokens()))
        };
        let missing = format!(
            "this is a chat, but {} has no chat template; set `chat_template` (--chat-template)",
            config.tokenizer.display()
        );
        let for_chats = for_chats.ok_or(missing).and_then(finder);
        let for_tools = for_tools.map(finder);
        Ok(Self { config, vocabulary, eos, for_chats, for_tools })
    }
}

/// The documents of a chunk, one after another.
pub(super) struct Documents<'a> {
    pub(super) path: &'a Path,
    pub(super) ids: Vec<i64>,
    /// 1 for each id that counts as a label.
    pub(super) counts: Vec<u8>,
    /// Where each document ends in those.
    pub(super) ends: Vec<usize>,
    /// The chats that are left out.
    pub(super) unanswered: Vec<Position>,
    pub(super) bytes_read: u64,
}

/// One thread's state.
pub(super) struct DocumentMaker<'a> {
    recipe: &'a Recipe<'a>,
    encoder: Encoder<'a>,
}

impl<'a> DocumentMaker<'a> {
    pub(super) fn new(recipe: &'a Recipe<'a>) -> Self {
        Self { recipe, encoder: Encoder::new(&recipe.vocabulary) }
    }

    pub(super) fn make<'p>(&mut self, chunk: Chunk<'p>) -> Result<Documents<'p>, Error> {
        let Chunk { path, records, bytes_read } = chunk;
        let mut documents = Documents {
            path,
            ids: Vec::new(),
            counts: Vec::new(),
            ends: Vec::new(),
            unanswered: Vec::new(),
            bytes_read,
        };
        for record in records {
            let position = record.position;
            let outcome = match record.content {
                Content::Text(text) => self.add_text(&text, &mut documents),
                Content::Json(line) => {
                    parse(&line).and_then(|row| self.add_row(&row, position, &mut documents))
                }
                Content::Row(row) => self.add_row(&row, position, &mut documents),
            };
            outcome.map_err(|cause| Error::invalid(path, format!("at {position}: {cause}")))?;
        }
        Ok(documents)
    }

    fn add_row(
        &mut self,
        row: &Value,
        position: Position,
        documents: &mut Documents<'_>,
    ) -> Result<(), String> {
        let (name, value) = chosen_column(row, self.recipe.config.column.as_deref())?;
        match value.as_str() {
            Some(text) if name != MESSAGES => self.add_text(text, documents),
            Some(_) => Err(format!("{name:?} is a string, not a list of messages")),
            None if value.kind() == ValueKind::Seq => {
                self.add_chat(&Chat::new(&value, field(row, TOOLS))?, position, documents)
            }
            None => {
                Err(format!("{name:?} is a {}, not a text or a list of messages", value.kind()))
            }
        }
    }

    fn add_text(&mut self, text: &str, documents: &mut Documents<'_>) -> Result<(), String> {
        let Recipe { vocabulary, eos, config, .. } = self.recipe;
        let Some(eos) = *eos else {
            return Err(format!(
                "a text ends with the end-of-text id, but no tokenizer_config.json or config.json of \
                 {} names one; set `eos` (--eos)",
                config.tokenizer.display()
            ));
        };
        let ids = &mut documents.ids;
        let start = ids.len();
        ids.extend(vocabulary.before_text.iter().map(|&id| i64::from(id)));
        self.encoder.encode(text, false, |id, _| ids.push(id.into())).map_err(refused)?;
        let after_text =
            vocabulary.after_text.strip_suffix(&[eos]).unwrap_or(&vocabulary.after_text);
        ids.extend(after_text.iter().map(|&id| i64::from(id)));
        if ids[start..].last() != Some(&eos.into()) {
            ids.push(eos.into());
        }
        documents.counts.resize(ids.len(), 1);
        documents.ends.push(ids.len());
        Ok(())
    }

    /// The template writes all special tokens, so none is added here.
    fn add_chat(
        &mut self,
        chat: &Chat,
        position: Position,
        documents: &mut Documents<'_>,
    ) -> Result<(), String> {
        let finder = match &self.recipe.for_tools {
            Some(finder) if !chat.tools.is_none() => finder.as_ref()?,
            _ => self.recipe.for_chats.as_ref()?,
        };
        let is_masked = self.recipe.config.loss_masks;
        if chat.messages.is_empty() || (is_masked && !chat.messages.iter().any(is_answer)) {
            documents.unanswered.push(position);
            return Ok(());
        }
        let text = finder.template.render(&chat.messages, &chat.tools, Rendering::Plain)?;
        let answers = if is_masked { finder.find(chat, &text)? } else { Vec::new() };
        if is_masked && answers.is_empty() {
            return Err("the chat template's {% generation %} blocks mark no answer".into());
        }
        let mut ahead = &answers[..];
        let encoded = self.encoder.encode(&text, is_masked, |id, bytes| {
            while ahead.first().is_some_and(|answer| answer.end <= bytes.start) {
                ahead = &ahead[1..];
            }
            let is_in_answer = ahead.first().is_some_and(|answer| answer.start < bytes.end);
            documents.ids.push(id.into());
            documents.counts.push(u8::from(is_in_answer || !is_masked));
        });
        documents.ends.push(documents.ids.len());
        encoded.map_err(refused)
    }
}

fn refused(cause: tokenizers::Error) -> String {
    format!("the tokenizer refuses it: {cause}")
}

fn parse(line: &str) -> Result<Value, String> {
    if !line.trim_start().starts_with('{') {
        return Err(
            "expected a JSON object on each line; `jq -c '.[]'` makes those of an array".into()
        );
    }
    serde_json::from_str(line).map_err(|cause| {
        let cause = cause.to_string().replace(" at line 1 column ", " at byte ");
        format!("not a whole JSON object: {cause}")
    })
}

/// The name and the value of the column that holds a row's document.
fn chosen_column<'a>(row: &Value, column: Option<&'a str>) -> Result<(&'a str, Value), String> {
    let wanted = if column.is_some() { column.as_slice() } else { &USUAL_COLUMNS };
    let values = wanted.iter().map(|&name| (name, field(row, name)));
    if let Some(found) = values.clone().find(|(_, value)| !is_absent(value)) {
        return Ok(found);
    }
    if let Some((name, _)) = values.clone().find(|(_, value)| value.is_none()) {
        return Err(format!("{name:?} is null"));
    }
    let names: Vec<_> = items(row).map(String::from).collect();
    let names = names.iter().map(String::as_str);
    Err(Unreadable::no_such_column(wanted[wanted.len() - 1], names).0)
}
