//! What a model's folder says of its tokenizer, read as transformers reads it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use tallow_files::{Entry, read_text};
use tokenizers::models::ModelWrapper;
use tokenizers::pre_tokenizers::PreTokenizerWrapper;
use tokenizers::{AddedToken, Tokenizer};

use crate::Error;
use crate::names::is_there;

pub(super) struct ModelFiles {
    /// Of `tokenizer.json`.
    pub(super) path: PathBuf,
    pub(super) tokenizer: Tokenizer,
    /// `tokenizer_config.json`, and what only `special_tokens_map.json` has.
    settings: Map<String, Value>,
}

impl ModelFiles {
    /// `given` is a folder or its `tokenizer.json`.
    pub(super) fn open(given: &Path) -> Result<Self, Error> {
        let is_folder = Entry::is_folder(given);
        let path = if is_folder { given.join("tokenizer.json") } else { given.into() };
        if !is_there(&path)? {
            let cause = "there is no such file; give the folder of a downloaded model that has a \
                         tokenizer.json, which transformers' `save_pretrained` writes";
            return Err(Error::invalid(&path, cause));
        }
        let mut settings = read_object(&path.with_file_name("special_tokens_map.json"))?;
        settings.extend(read_object(&path.with_file_name("tokenizer_config.json"))?);
        let tokenizer = load_tokenizer(&path, &read_text(&path)?, &settings)?;
        let mut files = Self { path, tokenizer, settings };
        if is_folder {
            files.apply_class();
        }
        Ok(files)
    }

    /// Such as `bos_token` and its text. A template can name these.
    pub(super) fn special_tokens(&self) -> BTreeMap<String, String> {
        let named = self.settings.iter().filter(|(name, _)| name.ends_with("_token"));
        let with_text = named.filter_map(|(name, token)| {
            let text = token.as_str().or(token["content"].as_str())?;
            Some((name.clone(), text.to_owned()))
        });
        with_text.collect()
    }

    /// The end-of-text id, if the tokenizer's settings or the model's name one.
    pub(super) fn eos(&self) -> Result<Option<u32>, Error> {
        if let Some(token) = self.special_tokens().get("eos_token") {
            return Ok(self.tokenizer.token_to_id(token));
        }
        let model = read_object(&self.path.with_file_name("config.json"))?;
        let id = model.get("eos_token_id").and_then(Value::as_u64);
        Ok(id.and_then(|id| id.try_into().ok()))
    }

    /// The source of a chat template. Most models have only the one named `default`.
    pub(super) fn chat_template(&self, name: &str) -> Result<Option<String>, Error> {
        let file = match name {
            "default" => self.path.with_file_name("chat_template.jinja"),
            _ => self.path.with_file_name(format!("additional_chat_templates/{name}.jinja")),
        };
        if is_there(&file)? {
            return Ok(Some(read_text(&file)?));
        }
        let source = match self.settings.get("chat_template") {
            Some(Value::String(source)) if name == "default" => Some(source.as_str()),
            Some(Value::Array(templates)) => {
                let named = templates.iter().find(|template| template["name"] == name);
                named.and_then(|template| template["template"].as_str())
            }
            _ => None,
        };
        Ok(source.map(Into::into))
    }

    /// transformers 5 builds a `GPT2Tokenizer` from the vocabulary alone. That drops the step in
    /// which SmolLM's `tokenizer.json` splits off each digit.
    fn apply_class(&mut self) {
        let class = self.settings.get("tokenizer_class").and_then(Value::as_str);
        if !matches!(class, Some("GPT2Tokenizer" | "GPT2TokenizerFast")) {
            return;
        }
        if let Some(PreTokenizerWrapper::Sequence(steps)) = self.tokenizer.get_pre_tokenizer()
            && let [PreTokenizerWrapper::Digits(_), PreTokenizerWrapper::ByteLevel(last)] =
                steps.as_ref()
        {
            log::info!(
                "{}: its step `Digits` is left out, as transformers 5 leaves it out; to keep it, \
                 give this file as the tokenizer in place of its folder",
                self.path.display()
            );
            let last = *last;
            self.tokenizer.with_pre_tokenizer(Some(last));
        }
    }
}

/// Empty if there is no such file.
fn read_object(path: &Path) -> Result<Map<String, Value>, Error> {
    if !is_there(path)? {
        return Ok(Map::new());
    }
    serde_json::from_str(&read_text(path)?)
        .map_err(|cause| Error::invalid(path, format!("not a JSON object: {cause}")))
}

fn load_tokenizer(
    path: &Path,
    json: &str,
    settings: &Map<String, Value>,
) -> Result<Tokenizer, Error> {
    let invalid = |cause| Error::invalid(path, format!("not a tokenizer: {cause}"));
    let mut tokenizer: Tokenizer = json.parse().map_err(invalid)?;
    if let ModelWrapper::BPE(model) = tokenizer.get_model()
        && model.dropout.is_some_and(|share| share > 0.0)
    {
        return Err(Error::invalid(path, "its `dropout` makes the ids random; set that to null"));
    }
    // The file keeps these from the last call before it was saved. transformers ignores them too.
    tokenizer.with_padding(None).with_truncation(None).map_err(invalid)?;
    tokenizer.set_encode_special_tokens(settings.get("split_special_tokens") == Some(&true.into()));

    let listed = settings.get("added_tokens_decoder").cloned().unwrap_or_default();
    let listed: BTreeMap<u32, AddedToken> = serde_json::from_value(listed).unwrap_or_default();
    let known = tokenizer.get_added_vocabulary().get_vocab();
    let missing = listed.into_values().filter(|token| !known.contains_key(&token.content));
    let missing: Vec<_> = missing.collect();
    tokenizer.add_tokens(missing).map_err(invalid)?;
    Ok(tokenizer)
}
