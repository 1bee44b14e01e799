//! Where the answers are in a rendered chat, each with the token that ends its turn.
//!
//! No answer is searched for by its text, which a question may repeat. Each way here renders the
//! chat again with a change, and holds only if the two renderings agree in all the rest.

use std::ops::Range;

use minijinja::Value;

use super::chat::{Chat, is_answer, plain_content, with_content};
use super::template::{ANSWER_BEGINS, ANSWER_ENDS, Rendering, Template};

/// It stands for an answer's text. No change of case, trimming or escaping alters it.
const STAND_IN: &str = "\u{fdd0}0\u{fdd1}";

/// Ranges of bytes, in order.
type Spans = Vec<Range<usize>>;

pub(super) struct AnswerFinder {
    pub(super) template: Template,
    /// The added token that the template puts after an answer.
    end_of_turn: Option<String>,
}

impl AnswerFinder {
    pub(super) fn new<'a>(template: Template, added_tokens: impl Iterator<Item = &'a str>) -> Self {
        let messages = [message("user", "?"), message("assistant", STAND_IN)];
        let sample = template.render(&messages, &().into(), Rendering::Plain).unwrap_or_default();
        let after = sample.split_once(STAND_IN).map_or("", |(_, after)| after.trim_start());
        let candidates = added_tokens.filter(|token| !token.is_empty() && after.starts_with(token));
        let end_of_turn = candidates.max_by_key(|token| token.len()).map(Into::into);
        Self { template, end_of_turn }
    }

    /// `text` is the chat's plain rendering. The error is the cause.
    pub(super) fn find(&self, chat: &Chat, text: &str) -> Result<Spans, String> {
        let found = if self.template.marks_answers {
            by_marks(&self.template.render(&chat.messages, &chat.tools, Rendering::Marked)?, text)
        } else {
            self.by_stand_ins(chat, text).or_else(|| self.by_turns(chat, text))
        };
        found.ok_or_else(|| {
            let reason = match self.end_of_turn {
                _ if self.template.marks_answers => "its {% generation %} blocks do not show them",
                None => "it ends an answer with no special token",
                Some(_) => "it rewrites a turn by its text, or by the turns that follow",
            };
            format!(
                "the chat template's answers cannot be found with certainty, since {reason}; put \
                 {{% generation %}} and {{% endgeneration %}} around each answer and its end of turn \
                 in a copy, and give that as `chat_template` (--chat-template)"
            )
        })
    }

    /// Renders the chat with a stand-in for each answer. What lies between the stand-ins must be
    /// what lies between the answers.
    fn by_stand_ins(&self, chat: &Chat, text: &str) -> Option<Spans> {
        let end_of_turn = self.end_of_turn.as_deref()?;
        let mut messages = chat.messages.clone();
        let mut contents = Vec::new();
        for message in messages.iter_mut().filter(|message| is_answer(message)) {
            contents.push(plain_content(message)?);
            *message = with_content(message, STAND_IN);
        }
        let outline = self.template.render(&messages, &chat.tools, Rendering::Plain).ok()?;
        let pieces: Vec<_> = outline.split(STAND_IN).collect();
        if pieces.len() != contents.len() + 1 {
            return None;
        }
        let mut spans = Vec::new();
        let mut rest = text.strip_prefix(pieces[0])?;
        for (content, after) in contents.iter().zip(&pieces[1..]) {
            let content = content.as_str()?;
            let start = text.len() - rest.len();
            let forms = [content, content.trim(), content.trim_start(), content.trim_end()];
            rest = forms.iter().find_map(|form| rest.strip_prefix(form)?.strip_prefix(after))?;
            let after_turn = after.trim_start().strip_prefix(end_of_turn)?;
            spans.push(start..text.len() - rest.len() - after_turn.len());
        }
        rest.is_empty().then_some(spans)
    }

    /// Renders the chat up to each answer, and then with it. Both must be how the whole begins.
    /// This finds calls of tools too.
    fn by_turns(&self, chat: &Chat, text: &str) -> Option<Spans> {
        let end_of_turn = self.end_of_turn.as_deref()?;
        let render =
            |messages: &[Value], how| self.template.render(messages, &chat.tools, how).ok();
        let mut spans = Vec::new();
        for turn in (0..chat.messages.len()).filter(|&turn| is_answer(&chat.messages[turn])) {
            let before = &chat.messages[..turn];
            let prompt = render(before, Rendering::Prompt)?;
            let answered = render(&chat.messages[..=turn], Rendering::Plain)?;
            let answer = answered.strip_prefix(&prompt)?.trim_end();
            if !text.starts_with(&answered) || !answer.ends_with(end_of_turn) {
                return None;
            }
            // A template that adds nothing to ask for an answer may still give the answer a header.
            if render(before, Rendering::Plain)? == prompt {
                let messages = [before, &[message("assistant", STAND_IN)]].concat();
                let sample = render(&messages, Rendering::Plain)?;
                if !sample.strip_prefix(&prompt)?.trim_start().starts_with(STAND_IN) {
                    return None;
                }
            }
            spans.push(prompt.len()..prompt.len() + answer.len());
        }
        Some(spans)
    }
}

fn message(role: &str, content: &str) -> Value {
    Value::from_pairs([("role", role), ("content", content)])
}

/// `marked` must be `text`, but for the marks.
fn by_marks(marked: &str, text: &str) -> Option<Spans> {
    let mut pieces = marked.split(ANSWER_BEGINS);
    let mut rest = text.strip_prefix(pieces.next()?)?;
    let mut spans = Vec::new();
    for piece in pieces {
        let (answer, after) = piece.split_once(ANSWER_ENDS)?;
        let start = text.len() - rest.len();
        rest = rest.strip_prefix(answer)?.strip_prefix(after)?;
        spans.push(start..start + answer.len());
    }
    rest.is_empty().then_some(spans)
}
