//! Lists, structs and maps as text, in both directions.

use crate::{Type, Value};

/// A nested value as `CAST(… AS VARCHAR)` spells it.
pub(crate) fn display(value: &Value, ty: &Type) -> String {
    let (items, fields) = (value.items().iter(), ty.fields().iter());
    let (open, parts, close): (_, Vec<String>, _) = match ty {
        Type::List(element) => ("[", items.map(|it| item(it, element)).collect(), "]"),
        Type::Map(pair) => {
            let entry =
                |it: &[Value]| format!("{}={}", item(&it[0], &pair.0), item(&it[1], &pair.1));
            ("{", items.map(Value::items).map(entry).collect(), "}")
        }
        _ if ty.is_tuple() => {
            let close = if fields.len() == 1 { ",)" } else { ")" };
            ("(", items.zip(fields).map(|(it, field)| item(it, &field.ty)).collect(), close)
        }
        _ => {
            let parts = items.zip(fields);
            let parts = parts
                .map(|(it, field)| format!("{}: {}", quoted(&field.name), item(it, &field.ty)));
            ("{", parts.collect(), "}")
        }
    };
    format!("{open}{}{close}", parts.join(", "))
}

/// An item is quoted if it could otherwise be misread.
fn item(value: &Value, ty: &Type) -> String {
    let text = value.display(ty);
    let ambiguous = text.is_empty()
        || text.trim_ascii() != text
        || text.eq_ignore_ascii_case("null")
        || text.contains(|character| "\"'(),:=[\\]{}".contains(character));
    if ambiguous && !value.is_null() && !ty.is_nested() && *ty != Type::Json {
        quoted(&text)
    } else {
        text
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

/// At most `most` parts between the separators that are outside quotes and brackets, if those pair.
pub(crate) fn split_outside(text: &str, separator: u8, most: usize) -> Option<Vec<&str>> {
    let (mut parts, mut start, mut depth, mut quote) = (Vec::new(), 0, 0_usize, None);
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match (quote, byte) {
            (Some(_), b'\\') => _ = bytes.next(),
            (None, b'\\') if text[at + 1..].starts_with(['\'', '"']) => _ = bytes.next(),
            (Some(_), _) => quote = quote.filter(|&quote| quote != byte),
            (None, b'\'' | b'"') => quote = Some(byte),
            (None, b'(' | b'[' | b'{') => depth += 1,
            (None, b')' | b']' | b'}') => depth = depth.checked_sub(1)?,
            _ if byte == separator && depth == 0 && parts.len() + 1 < most => {
                parts.push(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    (depth == 0 && quote.is_none()).then_some(parts)
}

/// Takes `text` apart one level deep, into a value like one of `ty` whose items are all text.
pub(crate) fn parse(text: &str, ty: &Type) -> Option<Value> {
    let enclosed = |open, close| {
        let inside = text.trim_ascii().strip_prefix(open)?.strip_suffix(close)?.trim_ascii();
        if inside.is_empty() { Some(Vec::new()) } else { split_outside(inside, b',', usize::MAX) }
    };
    let pair = |part, separator| match split_outside(part, separator, 2)?.as_slice() {
        [key, value] => Some([unquoted(key), unquoted(value)]),
        _ => None,
    };
    match ty {
        Type::List(_) => Some(Value::List(enclosed('[', ']')?.into_iter().map(unquoted).collect())),
        Type::Map(_) => {
            let entry = |part| Some(Value::Struct(pair(part, b'=')?.into()));
            enclosed('{', '}')?.into_iter().map(entry).collect::<Option<_>>().map(Value::List)
        }
        _ => {
            let mut fields = vec![Value::Null; ty.fields().len()];
            if let Some(mut parts) = enclosed('(', ')') {
                parts.pop_if(|last| last.is_empty());
                for (position, part) in parts.into_iter().enumerate() {
                    *fields.get_mut(position)? = unquoted(part);
                }
            } else {
                for part in enclosed('{', '}')? {
                    let [name, value] = pair(part, b':')?;
                    fields[ty.field_position(name.text()?)?] = value;
                }
            }
            Some(Value::Struct(fields.into()))
        }
    }
}

/// An item without its quotes. Those inside brackets stay, for the next level to read.
fn unquoted(part: &str) -> Value {
    let part = part.trim_ascii();
    if part.eq_ignore_ascii_case("null") {
        return Value::Null;
    }
    let (mut text, mut depth, mut quote) = (String::new(), 0_usize, None);
    let mut characters = part.chars().peekable();
    while let Some(character) = characters.next() {
        let mut escaped = None;
        let is_syntax = match (quote, character) {
            (_, '\\') => {
                escaped = characters.next_if(|next| quote.is_some() || matches!(next, '\'' | '"'));
                escaped.is_some()
            }
            (Some(_), _) => quote.take_if(|quote| *quote == character).is_some(),
            (None, '\'' | '"') => quote.replace(character).is_none(),
            _ => {
                depth += usize::from("([{".contains(character));
                depth = depth.saturating_sub(usize::from(")]}".contains(character)));
                false
            }
        };
        text.extend((depth > 0 || !is_syntax).then_some(character).into_iter().chain(escaped));
    }
    Value::Text(text.into())
}
