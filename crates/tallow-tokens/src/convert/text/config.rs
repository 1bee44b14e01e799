use std::path::PathBuf;
use std::str::FromStr;

use derive_setters::Setters;

/// How [`convert_text`](crate::convert_text) reads and tokenises.
#[derive(Clone, Debug, PartialEq, Setters)]
#[setters(prefix = "with_", strip_option)]
#[non_exhaustive]
pub struct TextConfig {
    /// A model's folder, or its `tokenizer.json`. The files beside that give the end-of-text id and
    /// the chat template.
    #[setters(skip)]
    pub tokenizer: PathBuf,
    /// The column that holds a text or a list of messages. Default `messages`, or else `text`.
    #[setters(into)]
    pub column: Option<String>,
    /// What a document is in a plain text file. Default: a line.
    pub document: TextUnit,
    /// The id that ends each text. Default: the model's.
    pub eos: Option<u32>,
    /// A Jinja file to use in place of the model's chat template.
    #[setters(into)]
    pub chat_template: Option<PathBuf>,
    /// Whether the loss of a chat is on its answers alone. Default true.
    pub loss_masks: bool,
    /// The threads that tokenise. Default 0, which is one for each core.
    pub threads: usize,
}

impl TextConfig {
    /// The defaults, with a model's folder or its `tokenizer.json`.
    pub fn new(tokenizer: impl Into<PathBuf>) -> Self {
        Self {
            tokenizer: tokenizer.into(),
            column: None,
            document: TextUnit::default(),
            eos: None,
            chat_template: None,
            loss_masks: true,
            threads: 0,
        }
    }
}

/// What a document is in a plain text file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TextUnit {
    /// Each line that is not blank, without its line end.
    #[default]
    Line,
    /// The lines between two blank ones, joined by `\n`.
    Paragraph,
    /// The whole file, with `\n` for each line end.
    File,
}

impl FromStr for TextUnit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "line" => Ok(Self::Line),
            "paragraph" => Ok(Self::Paragraph),
            "file" => Ok(Self::File),
            _ => Err(format!("{text:?} is not line, paragraph or file")),
        }
    }
}
