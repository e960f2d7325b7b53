//! Clauses that sqlparser cannot read, moved to places where it can.
//!
//! - `ASOF JOIN` becomes `GLOBAL JOIN`, which is otherwise not DuckDB's syntax.
//! - A window frame's `EXCLUDE` becomes a key of `PARTITION BY`, in quotes that no text can have.
//! - `f(g(x) IGNORE NULLS)` becomes `f(g(x)) IGNORE NULLS`, or `g` would get those words.
//! - `#1` becomes a name in those quotes.
//! - `IN` before anything but a parenthesis becomes an ordinary operator.
//! - A [`marker`] asks the dialect to read what follows by a rule of its own.

use everview_expr::Result;
use sqlparser::ast;
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::pivot_syntax::wrap_pivots;
use crate::show_syntax::respell_shows;
use crate::tokens::{is_any_word, is_word};

const MARK: char = '`';
const RULE: char = '[';

pub(crate) fn rewrite(mut tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    mark_asof_joins(&mut tokens);
    move_null_treatments(&mut tokens);
    wrap_pivots(move_exclusions(respell_containment(respell_shows(tokens))))
}

pub(crate) fn marker(rule: &str) -> Token {
    Token::make_word(rule, Some(RULE))
}

/// The rule that a [`marker`] names.
pub(crate) fn rule(token: &Token) -> Option<&str> {
    match token {
        Token::Word(word) if word.quote_style == Some(RULE) => Some(&word.value),
        _ => None,
    }
}

/// A name in quotes that no text can have.
pub(crate) fn unspellable(name: &str) -> Token {
    Token::make_word(name, Some(MARK))
}

pub(crate) fn is_unspellable(name: &ast::Ident) -> bool {
    name.quote_style == Some(MARK)
}

pub(crate) fn column_number(digits: &str) -> Token {
    unspellable(&format!("#{digits}"))
}

/// The digits of `#1`.
pub(crate) fn numbered(name: &ast::Ident) -> Option<&str> {
    name.value.strip_prefix('#').filter(|_| name.quote_style == Some(MARK))
}

/// What follows `EXCLUDE`, if this key of `PARTITION BY` stands for that clause.
pub(crate) fn exclusion(key: &ast::Expr) -> Option<&str> {
    match key {
        ast::Expr::Identifier(name)
            if name.quote_style == Some(MARK) && numbered(name).is_none() =>
        {
            Some(&name.value)
        }
        _ => None,
    }
}

fn mark_asof_joins(tokens: &mut [TokenWithSpan]) {
    const JOINS: [&str; 7] = ["join", "left", "right", "full", "inner", "semi", "anti"];
    for index in 1..tokens.len() {
        if is_word(&tokens[index - 1], "asof")
            && is_any_word(&tokens[index], &JOINS)
            && let Token::Word(word) = &mut tokens[index - 1].token
        {
            word.keyword = Keyword::GLOBAL;
        }
    }
}

fn move_null_treatments(tokens: &mut [TokenWithSpan]) {
    for start in 0..tokens.len() {
        if let [before, treatment, nulls, after, ..] = &tokens[start..]
            && before.token == Token::RParen
            && is_any_word(treatment, &["ignore", "respect"])
            && is_word(nulls, "nulls")
            && after.token == Token::RParen
            && tokens.get(start + 4).is_some_and(|next| is_word(next, "over"))
        {
            tokens[start + 1..start + 4].rotate_right(1);
        }
    }
}

/// The first `IN` within `POSITION(…)` is left alone.
fn respell_containment(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let (mut result, mut in_position) = (Vec::with_capacity(tokens.len()), vec![false]);
    let mut tokens = tokens.into_iter().peekable();
    while let Some(mut token) = tokens.next() {
        let follows = |word| result.last().is_some_and(|last| is_word(last, word));
        match token.token {
            Token::LParen => in_position.push(follows("position")),
            Token::RParen => _ = in_position.pop(),
            _ if is_word(&token, "in")
                && !in_position.last_mut().is_some_and(std::mem::take)
                && !follows("as")
                && result.last().is_some_and(|last| last.token != Token::Period)
                && tokens.peek().is_some_and(|next| next.token != Token::LParen) =>
            {
                let negated = result.pop_if(|last| is_word(last, "not")).is_some();
                token.token =
                    Token::CustomBinaryOperator(if negated { "NOT IN" } else { "IN" }.into());
            }
            _ => {}
        }
        result.push(token);
    }
    result
}

fn move_exclusions(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let (mut result, mut opened) = (Vec::with_capacity(tokens.len()), Vec::new());
    for token in tokens {
        match token.token {
            Token::LParen => opened.push(result.len() + 1),
            Token::RParen => {
                opened.pop().into_iter().for_each(|at| move_exclusion(&mut result, at))
            }
            _ => {}
        }
        result.push(token);
    }
    result
}

/// Rewrites `tokens[start..]`, the contents of some parentheses, if they end in a frame's `EXCLUDE`.
fn move_exclusion(tokens: &mut Vec<TokenWithSpan>, start: usize) {
    let found = ["CURRENT ROW", "GROUP", "TIES", "NO OTHERS"].into_iter().find_map(|excluded| {
        let mut written = tokens[start..].iter().rev();
        let mut words = excluded.rsplit(' ').chain(["EXCLUDE"]);
        let ends_so = words.all(|word| written.next().is_some_and(|token| is_word(token, word)));
        (ends_so && is_any_word(written.next()?, &["row", "preceding", "following"]))
            .then(|| (excluded, start + written.len() + 1))
    });
    let Some((excluded, end)) = found else { return };
    let span = tokens[end].span;
    tokens.truncate(end);
    let is_named = !is_any_word(&tokens[start], &["partition", "order", "rows", "range", "groups"]);
    let at = start + usize::from(is_named);
    let mut key = vec![Token::make_keyword("PARTITION"), Token::make_keyword("BY")];
    key.push(Token::make_word(excluded, Some(MARK)));
    let is_partitioned = matches!(&tokens[at..], [first, second, ..]
        if is_word(first, "partition") && is_word(second, "by"));
    key.extend(is_partitioned.then_some(Token::Comma));
    let replaced = at..at + 2 * usize::from(is_partitioned);
    tokens.splice(replaced, key.into_iter().map(|token| TokenWithSpan::new(token, span)));
}
