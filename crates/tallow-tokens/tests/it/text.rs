//! Texts to tokens. `fixtures/tokenizer` has an id for each of a few words, and puts `<s>` first.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tallow_loader::Rng;
use tallow_tokens::{Converted, Dtype, TextConfig, TextUnit, convert_text};
use tokenizers::Tokenizer;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;

use crate::{Folder, all_ids, fixture};

const WORDS: [&str; 11] =
    ["<s>", "</s>", "<turn>", "<end>", "a", "b", "c", "d", "user", "assistant", "?"];

pub fn config() -> TextConfig {
    TextConfig::new(fixture("../tokenizer"))
}

/// The fixture's `tokenizer.json`, with other settings beside it.
pub fn model_with(folder: &Folder, settings: &Value) -> TextConfig {
    folder.write("model/tokenizer.json", fs::read(fixture("../tokenizer/tokenizer.json")).unwrap());
    folder.write("model/tokenizer_config.json", settings.to_string());
    TextConfig::new(folder.path("model"))
}

pub fn run(folder: &Folder, input: &Path, config: &TextConfig) -> Result<Converted, String> {
    convert_text(&[input], folder.path("out"), config, |_, _| {}).map_err(|error| error.to_string())
}

fn written_ids(folder: &Folder) -> Vec<u32> {
    all_ids(&folder.open(&folder.path("out")).unwrap())
}

/// The output's words. Those that a mask shows have a star.
pub fn words(folder: &Folder, input: &Path, config: &TextConfig) -> String {
    run(folder, input, config).unwrap();
    let mask = fs::read(folder.path("out.bin.loss")).unwrap_or_default();
    let words = written_ids(folder).into_iter().enumerate().map(|(at, id)| {
        format!("{}{}", WORDS[id as usize], if mask.get(at) == Some(&1) { "*" } else { "" })
    });
    Vec::from_iter(words).join(" ")
}

#[test]
fn every_container_and_encoding_gives_the_same_documents() {
    let folder = Folder::new();
    let names = ["jsonl.gz", "jsonl.zst", "jsonl.xz", "jsonl.bz2", "parquet", "arrow"];
    let mut inputs: Vec<PathBuf> = names.map(|name| fixture(&format!("texts.{name}"))).into();
    let utf16 = "\u{feff}a b\r\nc".encode_utf16().flat_map(u16::to_le_bytes);
    inputs.extend([
        folder.write("plain.txt", "a b\nc\n"),
        folder.write("untidy.TXT", "\u{feff}\r\na b\r\n \t\r\n\u{feff}c"),
        folder.write("returns.txt", "a b\rc\r"),
        folder.write("wide.txt", Vec::from_iter(utf16)),
        folder.write("ended.txt", "a b</s>\nc\n"),
        folder.write("set/a.jsonl", "\u{feff}{\"text\": \"a\\nb\"}\r\n\r\n{\"text\": \"c\"}"),
        folder.path("set"),
    ]);
    folder.write("set/LICENSE.txt", "d");
    folder.write("set/test.jsonl", r#"{"text": "d"}"#);
    for input in inputs {
        assert_eq!(words(&folder, &input, &config()), "<s> a b </s> <s> c </s>", "{input:?}");
        assert_eq!(folder.open(&folder.path("out")).unwrap().documents(), Some(2));
    }
}

#[test]
fn a_document_of_plain_text_is_a_line_a_paragraph_or_the_file() {
    let folder = Folder::new();
    let input = folder.write("book.txt", "\na\nb\n\n\nc\n");
    for (unit, expected) in [
        (TextUnit::Line, "<s> a </s> <s> b </s> <s> c </s>"),
        (TextUnit::Paragraph, "<s> a b </s> <s> c </s>"),
        (TextUnit::File, "<s> a b c </s>"),
    ] {
        assert_eq!(words(&folder, &input, &config().with_document(unit)), expected);
    }
}

#[test]
fn the_end_of_text_is_the_setting_s_the_tokenizer_s_or_the_model_s() {
    let folder = Folder::new();
    let input = folder.write("in.txt", "a");
    assert_eq!(words(&folder, &input, &config().with_eos(3)), "<s> a <end>");
    assert!(run(&folder, &input, &config().with_eos(11)).unwrap_err().contains("up to 10"));
    let bare = model_with(&folder, &json!({}));
    assert!(run(&folder, &input, &bare).unwrap_err().contains("set `eos`"));
    folder.write("model/config.json", r#"{"eos_token_id": 2}"#);
    assert_eq!(words(&folder, &input, &bare), "<s> a <turn>");
    let by_file = TextConfig::new(fixture("../tokenizer/tokenizer.json"));
    assert_eq!(words(&folder, &input, &by_file), "<s> a </s>");
}

#[test]
fn a_failure_names_its_line_and_leaves_the_earlier_output() {
    let folder = Folder::new();
    run(&folder, &folder.write("good.txt", "d"), &config()).unwrap();
    let long = vec![b'a'; (16 << 20) + 2];
    let cases: [(&str, &[u8], &str); _] = [
        ("a.jsonl", b"{\"text\": \"a\"}\n\n{\"text\": \"b", "a.jsonl: at line 3: not a whole JSON"),
        ("a.jsonl", b"{\"text\": null}\n\xff", "at line 1: \"text\" is null"),
        ("a.jsonl", b"{\"text\": 3}", "\"text\" is a number"),
        ("a.jsonl", b"{\"body\": \"a\"}", "set --column to one of body"),
        ("a.jsonl", b"{\"messages\": \"[]\"}", "not a list of messages"),
        ("a.json", b"[{\"text\": \"a\"}]", "a JSON object on each line"),
        ("a.txt", b"a\r\nb\r\nG\xf6del", "at line 3: this is not UTF-8"),
        ("a.txt", b"a\0\n\0", "at line 1: this is not UTF-8"),
        ("a.txt", b"version https://git-lfs.github.com/spec/v1", "a Git LFS pointer"),
        ("a.txt", b"\n \n", "no input holds a document"),
        ("a.txt", &long, "at line 1: the document is past the limit of 16 MiB"),
        ("a.csv", b"text\na", "a name with .jsonl or .txt"),
    ];
    for (name, bytes, cause) in cases {
        let error = run(&folder, &folder.write(name, bytes), &config()).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    let error = run(&folder, &fixture("texts.parquet"), &config().with_column("id")).unwrap_err();
    assert!(error.contains("at row 0: \"id\" is a number"), "{error}");
    assert_eq!(written_ids(&folder), [0, 7, 1]);
}

#[test]
fn a_cut_container_is_an_error() {
    let folder = Folder::new();
    for name in ["texts.jsonl.zst", "texts.jsonl.xz", "texts.jsonl.bz2", "texts.arrow"] {
        let whole = fs::read(fixture(name)).unwrap();
        for cut in 0..whole.len() {
            let error = run(&folder, &folder.write(name, &whole[..cut]), &config()).unwrap_err();
            assert!(error.contains(name), "{error}");
        }
    }
}

#[test]
fn any_number_of_threads_keeps_the_order_and_names_the_first_bad_line() {
    let folder = Folder::new();
    let mut rng = Rng::new(&[1]);
    let ids = Vec::from_iter((0..6000).map(|_| 4 + rng.below(4)));
    let line = |&id: &usize| json!({"text": WORDS[id], "more": " ".repeat(100)}).to_string();
    let mut lines = Vec::from_iter(ids.iter().map(line));
    let input = folder.write("in.jsonl", lines.join("\n"));
    let bytes = input.metadata().unwrap().len();
    lines[2000] = "{}".into();
    lines[3000] = "?".into();
    let bad = folder.write("bad.jsonl", lines.join("\n"));
    for threads in [1, 2, 5] {
        let config = config().with_threads(threads);
        let mut seen = Vec::new();
        convert_text(&[&input], folder.path("out"), &config, |done, total| {
            seen.push((done, total))
        })
        .unwrap();
        assert!(written_ids(&folder).into_iter().eq(ids.iter().flat_map(|&id| [0, id as u32, 1])));
        assert!(seen.len() > 5 && seen.is_sorted() && seen[0].0 < bytes / 2);
        assert_eq!(seen.last(), Some(&(bytes, bytes)));
        assert!(run(&folder, &bad, &config).unwrap_err().contains("at line 2001:"));
    }
}

/// Every pair of its alphabet is a token, so a word that is cut elsewhere gives other ids.
fn byte_level_tokenizer(pre_tokenizer: &Value) -> Value {
    let letters = Vec::from_iter(ByteLevel::alphabet());
    let pairs = letters.iter().flat_map(|first| letters.iter().map(move |second| [first, second]));
    let merges = Vec::from_iter(pairs.map(|pair| pair.map(char::to_string)));
    let tokens = letters.iter().map(char::to_string).chain(merges.iter().map(|pair| pair.concat()));
    let vocab = Value::from_iter(tokens.zip(0..));
    json!({
        "added_tokens": [{"id": 65792, "content": "<end>", "special": true, "single_word": false,
                          "lstrip": false, "rstrip": false, "normalized": false}],
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": pre_tokenizer,
        "model": {"type": "BPE", "vocab": vocab, "merges": merges},
    })
}

#[test]
fn the_fast_path_gives_the_ids_of_the_tokenizers_crate() {
    let bytes = |use_regex| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true, "use_regex": use_regex});
    let split = |digits| {
        let pattern = [
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}",
            digits,
            r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
        ];
        json!({"type": "Split", "pattern": {"Regex": pattern.concat()}, "behavior": "Isolated", "invert": false})
    };
    let digits = json!({"type": "Digits", "individual_digits": true});
    let pieces = "a|Word| |  |\n|\r\n|\t|\u{a0}|\u{3000}|1|2345|²|'s|'LL|'|!?|é|e\u{301}|語|🙂|\0|\u{7f}|\u{ad}|<end>";
    let pieces = Vec::from_iter(pieces.split('|'));
    let mut rng = Rng::new(&[2]);
    let mut text = || String::from_iter((0..24).map(|_| pieces[rng.below(pieces.len())]));
    let texts = Vec::from_iter((0..300).map(|_| text()));
    let folder = Folder::new();
    let lines = texts.iter().map(|text| json!({"text": text}).to_string() + "\n");
    let input = folder.write("in.jsonl", String::from_iter(lines));
    for steps in [
        json!([bytes(true)]),
        json!([digits, bytes(true)]),
        json!([split("{1,3}"), bytes(false)]),
        json!([split(""), bytes(false)]),
    ] {
        let json = byte_level_tokenizer(&json!({"type": "Sequence", "pretokenizers": steps}));
        let path = folder.write("tokenizer.json", json.to_string());
        let plain = Tokenizer::from_file(&path).unwrap();
        let mut expected = Vec::new();
        for text in &texts {
            let encoding = plain.encode_fast(text.as_str(), false).unwrap();
            expected
                .extend(encoding.get_ids().strip_suffix(&[65792]).unwrap_or(encoding.get_ids()));
            expected.push(65792);
        }
        let converted = run(&folder, &input, &TextConfig::new(path).with_eos(65792)).unwrap();
        assert_eq!(converted.dtype, Dtype::I32);
        assert!(written_ids(&folder) == expected, "{steps}");
    }
}
