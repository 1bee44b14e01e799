//! Any YAML as a tree. `serde_json::Value` alone refuses what a trainer's file may hold in keys that
//! are never read, such as `.inf` or a list as a key.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::NonFiniteFloatPolicy;

pub(super) fn parse(text: &str) -> Result<Value, String> {
    let options =
        serde_saphyr::options! { non_finite_float_policy: NonFiniteFloatPolicy::AsString };
    let Tree(tree) =
        serde_saphyr::from_str_with_options(text, options).map_err(|error| error.to_string())?;
    Ok(tree)
}

struct Tree(Value);

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeVisitor).map(Self)
    }
}

struct TreeVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty => $stored:ty),*) => {$(
        fn $method<E>(self, scalar: $type) -> Result<Value, E> {
            Ok((scalar as $stored).into())
        }
    )*};
}

impl<'de> Visitor<'de> for TreeVisitor {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("YAML")
    }

    visit_scalars!(
        visit_bool: bool => bool, visit_str: &str => &str, visit_f64: f64 => f64,
        visit_i64: i64 => i64, visit_u64: u64 => u64, visit_i128: i128 => f64, visit_u128: u128 => f64
    );

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .map(|item| item.map(|Tree(item)| item))
            .collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some((Tree(key), Tree(value))) = entries.next_entry()? {
            match key {
                Value::String(key) => map.insert(key, value),
                Value::Number(key) => map.insert(key.to_string(), value),
                _ => None,
            };
        }
        Ok(map.into())
    }
}
