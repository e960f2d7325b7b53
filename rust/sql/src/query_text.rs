//! The text of a view's query as it was written, for `SHOW CREATE`.

use std::collections::HashMap;
use std::iter::Peekable;
use std::str::Chars;

use everview_expr::{Type, Value};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use crate::tokens::is_word;

/// Text, with each placeholder's key after the piece that precedes it.
#[derive(Default)]
pub(crate) struct QueryText(Vec<(String, Option<String>)>);

/// Moves forward through a text by the tokenizer's lines and columns.
pub(crate) struct Cursor<'a> {
    rest: Peekable<Chars<'a>>,
    at: Location,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text.chars().peekable(), at: Location::new(1, 1) }
    }

    fn take_until(&mut self, end: Location) -> String {
        let mut taken = String::new();
        while let Some(next) = self.rest.next_if(|_| self.at < end) {
            taken.push(next);
            self.at = match next {
                '\n' => Location::new(self.at.line + 1, 1),
                _ => Location::new(self.at.line, self.at.column + 1),
            };
        }
        taken
    }

    /// What follows `AS` in a `CREATE` statement.
    pub fn defining_query(&mut self, tokens: &[TokenWithSpan]) -> QueryText {
        let start = tokens.iter().position(|token| is_word(token, "as"));
        let Some(start) = start.filter(|_| is_word(&tokens[0], "create")) else {
            return QueryText::default();
        };
        self.take_until(tokens[start].span.end);
        let mut ends = Vec::from_iter(tokens[start..].iter().filter_map(|it| match &it.token {
            Token::Placeholder(name) => Some((it.span, Some(name[1..].to_owned()))),
            Token::EOF => Some((it.span, None)),
            _ => None,
        }));
        ends.sort();
        ends.dedup();
        let piece = |(span, key): (sqlparser::tokenizer::Span, _)| {
            let text = self.take_until(span.start);
            self.take_until(span.end);
            (text, key)
        };
        QueryText(ends.into_iter().map(piece).collect())
    }
}

impl QueryText {
    /// The text with a literal in place of each placeholder.
    pub fn with_values(&self, parameters: &HashMap<String, (Value, Type)>) -> String {
        let mut text = String::new();
        for (piece, key) in &self.0 {
            text += piece;
            if let Some((value, ty)) = key.as_ref().and_then(|key| parameters.get(key)) {
                text += &literal(value, ty);
            }
        }
        text.trim().to_owned()
    }
}

/// SQL that gives `value` again, with its type.
pub(crate) fn literal(value: &Value, ty: &Type) -> String {
    let quoted = || format!("'{}'", value.display(ty).replace('\'', "''"));
    match (value, ty) {
        (_, Type::Null) => "NULL".to_owned(),
        (Value::Null, _) => format!("CAST(NULL AS {ty})"),
        (_, Type::Text) => quoted(),
        (Value::Int(number), Type::Int32 | Type::Int64) if *number < 0 => format!("({number})"),
        (_, Type::Int32 | Type::Int64 | Type::Bool) => value.display(ty),
        _ => format!("CAST({} AS {ty})", quoted()),
    }
}
