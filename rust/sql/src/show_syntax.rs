//! `SHOW` and `DESCRIBE`, respelled as queries over table functions that no text can name. They
//! can then stand wherever a query can, as in `SELECT column_name FROM (DESCRIBE t)`.

use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::rewrites::unspellable;
use crate::tokens::{is_any_word, is_word};

pub(crate) const DESCRIBE: &str = "DESCRIBE";

/// What may follow `SHOW`, and the function that answers it. Any further words are its argument.
const SUBJECTS: &[(&[&str], &str)] = &[
    (&["tables"], "SHOW TABLES"),
    (&["all", "tables"], "SHOW ALL TABLES"),
    (&["indexes"], "SHOW INDEXES"),
    (&["materialized", "views"], "SHOW MATERIALIZED VIEWS"),
    (&["replacements"], "everview_replacements"),
    (&["create", "materialized", "view"], "SHOW CREATE MATERIALIZED VIEW"),
];

pub(crate) fn respell_shows(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    if !tokens.iter().any(|token| is_any_word(token, &["show", "describe"]))
        && !is_word(&tokens[0], "desc")
    {
        return tokens;
    }
    // For each open parenthesis, how many more have been added since.
    let (mut result, mut added, mut rest) = (Vec::new(), vec![0], &tokens[..]);
    while let Some((token, after)) = rest.split_first() {
        let spelled = |added| TokenWithSpan::new(added, token.span);
        let opens_query = match result.last() {
            None => is_any_word(token, &["show", "describe", "desc"]),
            Some(TokenWithSpan { token: Token::LParen, .. }) => {
                is_any_word(token, &["show", "describe"])
                    && after.first().is_some_and(|next| matches!(next.token, Token::Word(_)))
            }
            Some(_) => false,
        };
        if opens_query && let Some((start, skipped)) = call_start(token, after) {
            let opened = start.iter().filter(|token| **token == Token::LParen).count();
            added.last_mut().into_iter().for_each(|added| *added += opened);
            result.extend(start.into_iter().map(spelled));
            rest = &after[skipped..];
            continue;
        }
        match token.token {
            Token::LParen => added.push(0),
            Token::RParen | Token::EOF => {
                result.extend((0..added.pop().unwrap_or(0)).map(|_| spelled(Token::RParen)));
            }
            _ => {}
        }
        result.push(token.clone());
        rest = after;
    }
    result
}

/// The tokens that stand for `verb` and for so many of those `after` it.
fn call_start(verb: &TokenWithSpan, after: &[TokenWithSpan]) -> Option<(Vec<Token>, usize)> {
    let select_all = || [Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")];
    let call = |function| [&select_all()[..], &[unspellable(function), Token::LParen]].concat();
    let starts_with = |words: &[&str]| {
        after.len() > words.len() && after.iter().zip(words).all(|(token, it)| is_word(token, it))
    };
    if is_word(verb, "show") {
        if let Some((words, function)) = SUBJECTS.iter().find(|(words, _)| starts_with(words)) {
            return Some((call(function), words.len()));
        }
        if starts_with(&["create"]) {
            return None;
        }
    }
    let next = after.first().filter(|next| next.token != Token::EOF)?;
    let is_query =
        next.token == Token::LParen || is_any_word(next, &["select", "from", "with", "values"]);
    let mut start = call(DESCRIBE);
    start.push(Token::LParen);
    start.extend(select_all());
    start.extend(is_query.then_some(Token::LParen));
    Some((start, usize::from(is_word(next, "table"))))
}
