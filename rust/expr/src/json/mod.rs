//! JSON documents, read one level at a time from their text.
//!
//! No tree is built, so depth is no danger, and numbers and repeated keys stay as they were written.

pub(crate) mod cast;
pub(crate) mod path;

use std::fmt;

use serde_core::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::kernel::Outcome;

/// Valid JSON, with no space around it.
#[derive(Clone, Copy)]
pub(crate) struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    pub fn parse(text: &'a str) -> Outcome<Self> {
        match serde_json::from_str::<&RawValue>(text) {
            Ok(raw) => Ok(Self(raw.get())),
            Err(error) => Err(format!("malformed JSON '{text:.200}': {error}")),
        }
    }

    /// What DuckDB calls its type.
    pub fn kind(self) -> &'static str {
        match self.0.bytes().next() {
            Some(b'{') => "OBJECT",
            Some(b'[') => "ARRAY",
            Some(b'"') => "VARCHAR",
            Some(b't' | b'f') => "BOOLEAN",
            Some(b'n') => "NULL",
            _ if self.0.parse::<u64>().is_ok() => "UBIGINT",
            _ if self.0.parse::<i64>().is_ok() => "BIGINT",
            _ => "DOUBLE",
        }
    }

    /// The elements, if it is an array.
    pub fn elements(self) -> Option<Vec<Self>> {
        let elements: Vec<&RawValue> =
            serde_json::from_str(self.0.starts_with('[').then_some(self.0)?).ok()?;
        Some(elements.into_iter().map(|raw| Self(raw.get())).collect())
    }

    /// The keys and values in order, if it is an object.
    pub fn members(self) -> Option<Vec<(String, Self)>> {
        let object = self.0.starts_with('{').then_some(self.0)?;
        serde_json::Deserializer::from_str(object).deserialize_map(Members).ok()
    }

    /// A string's contents, or else the JSON itself. `None` for `null`.
    pub fn unquoted(self) -> Option<String> {
        let string = self.0.starts_with('"').then(|| serde_json::from_str(self.0).ok()).flatten();
        (self.0 != "null").then(|| string.unwrap_or_else(|| self.minified()))
    }

    /// Without spaces, and with one spelling for each string and fraction.
    pub fn minified(self) -> String {
        let (mut text, mut rest) = (String::with_capacity(self.0.len()), self.0);
        while let Some(first) = rest.bytes().next() {
            let mut escaping = false;
            let length = match first {
                b'"' => rest
                    .bytes()
                    .skip(1)
                    .position(|byte| {
                        let ends = byte == b'"' && !escaping;
                        escaping = byte == b'\\' && !escaping;
                        ends
                    })
                    .map(|inside| inside + 2),
                b'-' | b'0'..=b'9' => {
                    rest.find(|c| !matches!(c, '0'..='9' | '-' | '+' | '.' | 'e' | 'E'))
                }
                _ => Some(1),
            };
            let token;
            (token, rest) = rest.split_at(length.unwrap_or(rest.len()));
            let respelled = match first {
                b'"' if token.contains('\\') => {
                    serde_json::from_str(token).ok().map(|it: String| string(&it))
                }
                b'-' | b'0'..=b'9' if token.contains(['.', 'e', 'E']) => {
                    token.parse().ok().filter(|it: &f64| it.is_finite()).map(number)
                }
                _ => None,
            };
            text += respelled.as_deref().unwrap_or(token.trim_ascii());
        }
        text
    }
}

struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(String, Json<'a>)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut members = Vec::new();
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            members.push((key, Json(value.get())));
        }
        Ok(members)
    }
}

/// `text` as a JSON string.
pub(crate) fn string(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    if !text.bytes().any(|byte| byte < b' ') {
        return quoted;
    }
    // DuckDB writes the digits of an escape in capitals.
    let capitalised = |part: &str| {
        let mut part = part.to_owned();
        let escapes: Vec<usize> = part.match_indices(r"\u00").map(|(at, _)| at).collect();
        escapes.into_iter().for_each(|at| part[at + 4..at + 6].make_ascii_uppercase());
        part
    };
    quoted.split(r"\\").map(capitalised).collect::<Vec<_>>().join(r"\\")
}

/// A float as DuckDB writes it in JSON.
fn number(value: f64) -> String {
    match value.abs() {
        f64::INFINITY => if value < 0.0 { "-Infinity" } else { "Infinity" }.into(),
        0.0 | 1e-6..1e21 if value.fract() == 0.0 => format!("{value}.0"),
        1e-6..1e21 => value.to_string(),
        _ => format!("{value:e}"),
    }
}
