//! Where the statements of a text are, for a shell or a driver that runs them one by one.

use everview_expr::{Position, Result};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::syntax::position;
use crate::tokens::{is_any_word, is_word, significant};

/// The words that begin the main part of a statement which has a `WITH`.
const VERBS: &[&str] = &["select", "from", "values", "insert", "update", "delete"];

/// A statement, which is not parsed and so may be malformed.
pub struct Outlined {
    /// Of its first token.
    pub start: Position,
    /// Its first token in lower case, or the one that follows its common tables. A `COPY` that
    /// writes a file is `copy to`.
    pub verb: String,
    /// Whether a semicolon ends it.
    pub is_ended: bool,
}

/// The statements in `text`. An open quote or comment is a parse error.
pub fn outline(text: &str) -> Result<Vec<Outlined>> {
    let tokens = significant(text)?;
    let is_end = |token: &TokenWithSpan| token.token == Token::SemiColon;
    let statements = tokens.split_inclusive(is_end).filter(|tokens| !is_end(&tokens[0]));
    let outlined = |tokens: &[TokenWithSpan]| Outlined {
        start: position(tokens[0].span.start),
        verb: verb(tokens),
        is_ended: tokens.last().is_some_and(is_end),
    };
    Ok(statements.map(outlined).collect())
}

fn verb(tokens: &[TokenWithSpan]) -> String {
    if is_word(&tokens[0], "copy") && outermost(tokens, &["from"]).is_none() {
        return "copy to".into();
    }
    let main = is_word(&tokens[0], "with").then(|| outermost(tokens, VERBS));
    main.flatten().unwrap_or(&tokens[0]).token.to_string().to_lowercase()
}

/// The first of `words` that is in no parentheses.
fn outermost<'a>(tokens: &'a [TokenWithSpan], words: &[&str]) -> Option<&'a TokenWithSpan> {
    let mut depth = 0;
    tokens.iter().find(|token| {
        depth += i64::from(token.token == Token::LParen) - i64::from(token.token == Token::RParen);
        depth == 0 && is_any_word(token, words)
    })
}
