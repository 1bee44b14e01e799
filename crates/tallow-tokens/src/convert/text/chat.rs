//! A record's messages, checked and made ready for a template as transformers does it.

use minijinja::Value;
use minijinja::value::ValueKind;

/// The names that a message's reasoning goes by. Templates read the first or the second.
const REASONING_FIELDS: [&str; 3] = ["reasoning_content", "thinking", "reasoning"];
/// The roles that templates and the loss mask compare exactly. A template may take others too.
const USUAL_ROLES: [&str; 4] = ["system", "user", "assistant", "tool"];

pub(super) struct Chat {
    pub(super) messages: Vec<Value>,
    /// A list of schemas, or none.
    pub(super) tools: Value,
}

impl Chat {
    /// The error is the cause.
    pub(super) fn new(messages: &Value, tools: Value) -> Result<Self, String> {
        let mut ready = Vec::new();
        for (number, message) in (1..).zip(items(messages)) {
            let message = parsed(message);
            let role = field(&message, "role");
            let Some(role) = role.as_str() else {
                return Err(format!(
                    "message {number} has no \"role\"; a message is like {{\"role\": \"user\", \
                     \"content\": \"Hello\"}}"
                ));
            };
            if let Some(meant) = misspelt_role(role) {
                return Err(format!(
                    "message {number} has the role {role:?}, which a chat template does not take \
                     for {meant:?}; spell it {meant:?}"
                ));
            }
            let has_body = |name: &&str| !is_absent(&field(&message, name));
            if !["content", "tool_calls"].iter().chain(&REASONING_FIELDS).any(has_body) {
                return Err(format!("message {number} has no \"content\""));
            }
            ready.push(normalised(&message));
        }
        let tools = match parsed(tools) {
            tools if is_absent(&tools) => ().into(),
            tools if tools.kind() == ValueKind::Seq => items(&tools).map(parsed).collect(),
            tools => return Err(format!("\"tools\" is a {}, not a list", tools.kind())),
        };
        Ok(Self { messages: ready, tools })
    }
}

/// The usual role that `role` differs from only by its case, or by spaces or punctuation at its ends.
fn misspelt_role(role: &str) -> Option<&'static str> {
    let word = role.trim_matches(|letter: char| !letter.is_alphanumeric());
    USUAL_ROLES.into_iter().find(|&usual| usual != role && usual.eq_ignore_ascii_case(word))
}

pub(super) fn is_answer(message: &Value) -> bool {
    field(message, "role").as_str() == Some("assistant")
}

/// The text of an answer that has nothing else: no call of a tool, and no reasoning.
pub(super) fn plain_content(answer: &Value) -> Option<Value> {
    let has_more =
        ["tool_calls", REASONING_FIELDS[0]].iter().any(|name| field(answer, name).is_true());
    let content = field(answer, "content");
    (!has_more && content.as_str().is_some()).then_some(content)
}

pub(super) fn with_content(message: &Value, content: &str) -> Value {
    Value::from_pairs(entries(message).chain([("content".into(), content.into())]))
}

/// Undefined if `map` lacks it.
pub(super) fn field(map: &Value, name: &str) -> Value {
    map.get_attr(name).unwrap_or_default()
}

pub(super) fn is_absent(value: &Value) -> bool {
    value.is_undefined() || value.is_none()
}

/// The items of a list, or the keys of a map.
pub(super) fn items(value: &Value) -> impl Iterator<Item = Value> + use<> {
    value.try_iter().into_iter().flatten()
}

pub(super) fn entries(map: &Value) -> impl Iterator<Item = (Value, Value)> {
    items(map).map(|key| {
        let value = map.get_item(&key).unwrap_or_default();
        (key, value)
    })
}

/// A table holds objects of differing shapes as their JSON.
fn parsed(value: Value) -> Value {
    value.as_str().and_then(|json| serde_json::from_str(json).ok()).unwrap_or(value)
}

/// Without its nulls, which a table gives to each message for the fields of the others.
fn normalised(message: &Value) -> Value {
    let mut pairs: Vec<_> = entries(message).filter(|(_, value)| !value.is_none()).collect();
    let mut reasonings = REASONING_FIELDS.iter().map(|name| field(message, name));
    if let Some(reasoning) = reasonings.find(|value| !is_absent(value)) {
        pairs.insert(0, (REASONING_FIELDS[1].into(), reasoning.clone()));
        pairs.push((REASONING_FIELDS[0].into(), reasoning));
    }
    Value::from_pairs(pairs)
}
