//! Chats to tokens. In an expected text, a star follows each token that has the loss on it.

use std::path::PathBuf;

use serde_json::{Value, json};
use tallow_tokens::{Pack, TextConfig, TokenDataset};

use crate::text::{config, model_with, run, words};
use crate::{Folder, epoch, fixture};

/// The user and the assistant take turns.
fn chat(contents: &[&str]) -> Value {
    let turns = ["user", "assistant"].iter().cycle().zip(contents);
    let messages = turns.map(|(role, content)| json!({"role": role, "content": content}));
    json!({"messages": Value::from_iter(messages)})
}

fn write_chats(folder: &Folder, chats: &[Value]) -> PathBuf {
    folder.write("chats.jsonl", String::from_iter(chats.iter().map(|chat| format!("{chat}\n"))))
}

fn with_template(folder: &Folder, source: &str) -> TextConfig {
    config().with_chat_template(folder.write("template.jinja", source))
}

/// A template that writes `body` for each message `m`.
fn each(body: &str) -> String {
    ["{% for m in messages %}", body, "{% endfor %}"].concat()
}

#[test]
fn the_loss_is_on_answers_and_their_ends_in_every_container() {
    let folder = Folder::new();
    let lines = write_chats(&folder, &[chat(&["a", " b c\n"]), chat(&["c"]), chat(&["b", "b"])]);
    let expected = "<s> <turn> user a <end> <turn> assistant b* c* <end>* \
                    <s> <turn> user b <end> <turn> assistant b* <end>*";
    for input in [lines, fixture("chats.parquet"), fixture("chats.arrow")] {
        assert_eq!(words(&folder, &input, &config()), expected);
        assert_eq!(run(&folder, &input, &config()).unwrap().loss_tokens, 5);
    }
    let unmasked = words(&folder, &fixture("chats.arrow"), &config().with_loss_masks(false));
    assert_eq!(unmasked, expected.replace('*', ""));
}

#[test]
fn a_question_that_looks_like_an_answer_or_a_template_has_no_loss() {
    let folder = Folder::new();
    let input = write_chats(&folder, &[chat(&["<end> <turn>assistant b<end> {{bos_token}}", "b"])]);
    let expected =
        "<s> <turn> user <end> <turn> assistant b <end> ? <end> <turn> assistant b* <end>*";
    assert_eq!(words(&folder, &input, &config()), expected);
}

#[test]
fn answers_are_found_in_templates_of_many_styles() {
    let folder = Folder::new();
    let input = write_chats(&folder, &[chat(&["a", "b", "c", "d"])]);
    for (template, expected) in [
        // No header asks for an answer.
        (
            each("{{ m.role }} {{ m.content }} <end>"),
            "user a <end> assistant b* <end>* user c <end> assistant d* <end>*",
        ),
        // The last turn is not written as the others are.
        (
            each("{{ 'a ' if loop.last }}{{ m.content }}<end>") + "</s>",
            "a <end> b* <end>* c <end> a d* <end>* </s>",
        ),
        // The marks decide, and white space around them is controlled as around any block.
        (
            each(
                "{% if m.role == 'user' %}{{ m.content }} {% else %}\n  {% generation %}\nassis\n{%- endgeneration -%}\n tant {{ m.content.upper().lower() }} {% endif %}",
            ),
            "a assistant* b c assistant* d",
        ),
    ] {
        assert_eq!(words(&folder, &input, &with_template(&folder, &template)), expected);
    }
}

#[test]
fn a_call_of_a_tool_is_an_answer_and_its_result_is_none() {
    let folder = Folder::new();
    let messages = json!([
        {"role": "user", "content": "a", "tool_calls": null},
        {"role": "assistant", "content": null, "tool_calls": ["b"]},
        {"role": "tool", "content": "c"},
        {"role": "assistant", "content": "d"},
    ]);
    let input = write_chats(&folder, &[json!({"messages": messages, "tools": "[\"d\"]"})]);
    let turns = each("<turn>{{ m.tool_calls[0] if m.tool_calls is defined else m.content }}<end> ");
    let template =
        format!("{{{{ tools[0] if tools }}}}{turns}{{{{ '<turn>' if add_generation_prompt }}}}");
    let named =
        json!([{"name": "default", "template": "a"}, {"name": "tool_use", "template": template}]);
    let model = model_with(&folder, &json!({"chat_template": named}));
    let expected = "d <turn> a <end> <turn> b* <end>* <turn> c <end> <turn> d* <end>*";
    assert_eq!(words(&folder, &input, &model), expected);

    // Without the prompt, the header of a call cannot be told from the call.
    let error = run(&folder, &input, &with_template(&folder, &turns)).unwrap_err();
    assert!(error.contains("cannot be found with certainty"), "{error}");
}

#[test]
fn a_template_s_own_file_wins_over_the_settings() {
    let folder = Folder::new();
    let input = write_chats(&folder, &[chat(&["a", "b"])]);
    let error = run(&folder, &input, &model_with(&folder, &json!({}))).unwrap_err();
    assert!(error.contains("has no chat template"), "{error}");
    let model = model_with(&folder, &json!({"chat_template": "d"}));
    folder.write("model/chat_template.jinja", each("{{ m.content }}<end>"));
    assert_eq!(words(&folder, &input, &model), "a <end> b* <end>*");
}

#[test]
fn what_cannot_be_masked_with_certainty_is_an_error() {
    let folder = Folder::new();
    let input = write_chats(&folder, &[chat(&["a", "b c", "c", "d"])]);
    for (template, cause) in [
        (each("{{ m.role }} {{ m.content }} "), "ends an answer with no special token"),
        (each("<turn>{{ m.content }} "), "ends an answer with no special token"),
        (each("{{ m.content if loop.last else m.content.split()[0] }}<end>"), "rewrites a turn"),
        ("{% if false %}{% generation %}{% endgeneration %}{% endif %}".into(), "mark no answer"),
        ("\n{{ raise_exception('Roles must alternate') }}".into(), "line 2: Roles must alternate"),
        ("{% for".into(), "the chat template fails on its line 1"),
    ] {
        let error = run(&folder, &input, &with_template(&folder, &template)).unwrap_err();
        assert!(error.contains("chats.jsonl: at line 1: ") && error.contains(cause), "{error}");
    }
    let said_by = |role: &str| json!({"messages": [{"role": role, "content": "a"}]});
    for (chat, cause) in [
        (json!({"messages": [{"from": "human", "value": "a"}]}), "message 1 has no \"role\""),
        (json!({"messages": [{"role": "assistant", "text": "a"}]}), "message 1 has no \"content\""),
        (said_by("Assistant"), "message 1 has the role \"Assistant\""),
        (said_by("user: "), "spell it \"user\""),
        (chat(&["a"]), "no chat has a message whose role is \"assistant\""),
    ] {
        let error = run(&folder, &write_chats(&folder, &[chat]), &config()).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn with_no_setting_but_seq_len_each_answer_is_in_a_row_with_its_question() {
    let folder = Folder::new();
    let chats = [chat(&["a", "b", "c", "d"]), chat(&["a a", "b"]), chat(&["c", "d", "a", "b b b"])];
    run(&folder, &write_chats(&folder, &chats), &config()).unwrap();
    let tokens = TokenDataset::open(folder.path("out"), folder.config(16)).unwrap();
    assert_eq!(tokens.config().pack, Some(Pack::Fit));
    assert_eq!(tokens.sources()[0].cut_chats, 1);
    let rows = epoch(&tokens.train().unwrap());
    let answers = rows.iter().map(|row| {
        assert!(row.ids[0] == 0 && row.segments.iter().all(|&segment| segment <= 1));
        let labels = row.ids[1..].iter().zip(&row.mask);
        Vec::from_iter(labels.filter(|&(_, &counts)| counts == 1).map(|(&id, _)| id))
    });
    assert_eq!(Vec::from_iter(answers), [vec![5, 3, 7, 3], vec![7, 3, 5, 5], vec![5, 3]]);
}

#[test]
fn rows_that_end_before_every_answer_ask_for_longer_ones() {
    let folder = Folder::new();
    run(&folder, &write_chats(&folder, &[chat(&["a a a a a a", "b"])]), &config()).unwrap();
    let tokens = TokenDataset::open(folder.path("out"), folder.config(4)).unwrap();
    let error = tokens.train().unwrap_err().to_string();
    assert!(error.ends_with("its first answer within a row of 4 inputs; raise seq_len"), "{error}");
}
