//! Texts and chats, with a chat template.

use std::path::Path;

use tallow_tokens::{TextConfig, TextUnit, TokenConfig, TokenFile, convert_text};

use crate::{BETWEEN, fixture, parts, write};

const CHAT: &[u8] = br#"{"messages": [{"role": "user", "content": "a"},{"role": "assistant", "content": "b"}], "tools": [{"n": 1.5}]}"#;
const UNMARKED: &[u8] =
    b"{% for m in messages %}<turn>{{ m.role }} {{ m.content }}<end>{% endfor %}";
const MARKED: &[u8] =
    b"{{ tools | tojson(indent=1) }}{% generation %}{{ messages[1].content }}{%- endgeneration %}";

/// One part is plain text. Two are JSON Lines and a template.
pub(crate) fn seeds() -> Vec<Vec<u8>> {
    vec![
        b"\xef\xbb\xbfa b\r\nc\r\r\nd\n".into(),
        b"\xff\xfea\0\n\0b\0".into(),
        [br#"{"text": "a \u00e9"}"#, UNMARKED].join(BETWEEN),
        [CHAT, UNMARKED].join(BETWEEN),
        [CHAT, MARKED].join(BETWEEN),
    ]
}

/// What is written opens, and has the counts that were reported.
pub(crate) fn convert(input: &[u8], folder: &Path) -> Option<()> {
    let parts = parts(input);
    let config = TextConfig::new(fixture("tokenizer")).with_threads(1);
    let (name, config) = match parts.get(1) {
        Some(template) => ("in.jsonl", config.with_chat_template(write(folder, "jinja", template))),
        None => ("in.txt", config.with_document(TextUnit::Paragraph)),
    };
    let inputs = [write(folder, name, parts[0])];
    let converted = convert_text(&inputs, folder.join("out"), &config, |_, _| {}).ok()?;
    let file = TokenFile::open_all(folder.join("out"), &TokenConfig::default()).unwrap().pop()?;
    assert_eq!((file.tokens(), file.documents()), (converted.tokens, Some(converted.documents)));
    file.verify_index().ok()
}
