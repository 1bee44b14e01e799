//! `tallow tokens convert`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::output::Output;

/// Turn text, chats, or ids in Parquet or Arrow into Megatron's .bin and .idx
#[derive(Args)]
#[command(
    after_help = "Examples:\n  tallow tokens convert chats.jsonl --out data/chats --tokenizer SmolLM2-135M-Instruct\n  tallow tokens convert parquet/ --out data/web"
)]
pub struct Convert {
    /// Parquet or Arrow files, with --tokenizer also .jsonl and .txt, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Writes PREFIX.bin and PREFIX.idx, and PREFIX.bin.loss if some tokens are no labels
    #[arg(long, value_name = "PREFIX")]
    out: PathBuf,
    /// A model's folder or its tokenizer.json, for inputs that are text or chats
    #[arg(long, value_name = "DIR_OR_JSON")]
    tokenizer: Option<PathBuf>,
    /// The column to read [default: input_ids; with --tokenizer, messages or else text]
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    /// Put the loss on every token: on all of a chat, and whatever columns such as labels say
    #[arg(long)]
    no_loss_masks: bool,
    /// What a document is in a .txt file
    #[arg(long, value_name = "UNIT", requires = "tokenizer", default_value = "line", value_parser = ["line", "paragraph", "file"])]
    document: String,
    /// The id that ends each text [default: the model's]
    #[arg(long, value_name = "ID", requires = "tokenizer")]
    eos: Option<u32>,
    /// A Jinja file to use in place of the model's chat template
    #[arg(long, value_name = "FILE", requires = "tokenizer")]
    chat_template: Option<PathBuf>,
    /// Threads that tokenise [default: one for each core]
    #[arg(long, value_name = "N", requires = "tokenizer")]
    threads: Option<usize>,
}

#[cfg(feature = "convert")]
impl Convert {
    pub fn run(self, output: &mut Output) -> Result<()> {
        let converted = match &self.tokenizer {
            Some(tokenizer) => self.convert_text(tokenizer)?,
            None => self.convert_ids()?,
        };
        let row = [
            ("tokens", converted.tokens.to_string()),
            ("documents", converted.documents.to_string()),
            ("dtype", converted.dtype.to_string()),
            ("loss tokens", converted.loss_tokens.to_string()),
        ];
        output.item(&converted, row)
    }

    fn convert_ids(&self) -> Result<tallow_tokens::Converted> {
        let mut config = tallow_tokens::ConvertConfig::default();
        config.column = self.column.clone().unwrap_or(config.column);
        config.loss_masks = !self.no_loss_masks;
        let progress = crate::stderr::progress("converting");
        Ok(tallow_tokens::convert(&self.paths, &self.out, &config, progress)?)
    }

    #[cfg(feature = "text")]
    fn convert_text(&self, tokenizer: &std::path::Path) -> Result<tallow_tokens::Converted> {
        let mut config = tallow_tokens::TextConfig::new(tokenizer);
        config.column = self.column.clone();
        config.document = self.document.parse().map_err(crate::Usage)?;
        config.eos = self.eos;
        config.chat_template = self.chat_template.clone();
        config.loss_masks = !self.no_loss_masks;
        config.threads = self.threads.unwrap_or(config.threads);
        let progress = crate::stderr::progress("tokenising");
        Ok(tallow_tokens::convert_text(&self.paths, &self.out, &config, progress)?)
    }

    #[cfg(not(feature = "text"))]
    fn convert_text(&self, _: &std::path::Path) -> Result<tallow_tokens::Converted> {
        Err(built_without("text"))
    }
}

#[cfg(not(feature = "convert"))]
impl Convert {
    pub fn run(self, _: &mut Output) -> Result<()> {
        Err(built_without(if self.tokenizer.is_some() { "text" } else { "convert" }))
    }
}

#[cfg(not(feature = "text"))]
fn built_without(feature: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "this tallow was built without the feature `{feature}`, which `cargo install` includes"
    )
}
