//! Text to syntax trees.
//!
//! sqlparser builds a chain such as `a OR b OR …` as a tree as deep as the chain is long, and drops
//! it recursively. So a long statement is parsed and dropped on a stack in proportion to its length.

use std::sync::Arc;

use everview_expr::{Error, ErrorKind, Position, Result};
use sqlparser::ast;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::Statement;
use crate::commands::{command, respell_replacement};
use crate::copy_syntax::{CopyStatement, parse_copy};
use crate::dialect::Syntax;
use crate::named_windows::inline_named_windows;
use crate::query_text::{Cursor, QueryText};
use crate::syntax::position;
use crate::tokens::{self, Placeholders, is_word};

/// How deeply parentheses, calls and prefix operators may nest. A subquery counts twice.
const MAX_NESTING: usize = 2_100;
const MAX_JOINS: usize = 2_000;

/// One well-formed statement, whose names are not yet resolved.
pub struct Parsed {
    /// Only `drop` takes it out.
    tree: Option<Box<Tree>>,
    /// What follows `AS`, if it creates something.
    pub(crate) query_text: QueryText,
    tokens: usize,
    pub(crate) start: Position,
    /// Those of the whole text, which has one set of parameters.
    pub(crate) placeholders: Arc<Placeholders>,
}

#[expect(clippy::large_enum_variant, reason = "it is always boxed")]
pub(crate) enum Tree {
    /// With the view that it is a replacement for, if it is one.
    Standard(ast::Statement, Option<String>),
    /// One that has nothing to resolve.
    Command(Statement),
    Copy(CopyStatement),
}

impl Parsed {
    pub(crate) fn tree(&self) -> &Tree {
        self.tree.as_ref().expect("present until dropped")
    }
}

impl Drop for Parsed {
    fn drop(&mut self) {
        with_stack(self.tokens, 0, || self.tree = None);
    }
}

/// Parses statements separated by semicolons.
pub fn parse(text: &str) -> Result<Vec<Parsed>> {
    let (statements, placeholders) = tokens::statements(text)?;
    let placeholders = Arc::new(placeholders);
    let mut cursor = Cursor::new(text);
    let parse_one = |mut tokens: Vec<TokenWithSpan>| {
        let (length, start) = (tokens.len(), position(tokens[0].span.start));
        let replaced = respell_replacement(&mut tokens)?;
        let query_text = cursor.defining_query(&tokens);
        let boxed = |tree| Ok(Box::new(Tree::Standard(tree, replaced)));
        let tree = match command(&tokens)? {
            Some(command) => Box::new(Tree::Command(command)),
            None if is_word(&tokens[0], "copy") => {
                parse_all(tokens, parse_copy, |copy| Ok(Box::new(Tree::Copy(copy))))?
            }
            None => parse_all(tokens, |parser| parser.parse_statement(), boxed)?,
        };
        Ok(Parsed {
            tree: Some(tree),
            query_text,
            tokens: length,
            start,
            placeholders: placeholders.clone(),
        })
    };
    statements.into_iter().map(parse_one).collect()
}

/// Parses one expression with an optional alias, and lends it to `consume`.
pub(crate) fn with_select_item<T>(
    text: &str,
    consume: impl FnOnce(&ast::SelectItem) -> Result<T>,
) -> Result<T> {
    let Ok([tokens]) = <[_; 1]>::try_from(tokens::statements(text)?.0) else {
        return Err(Error::new(ErrorKind::Parse, "expected one expression"));
    };
    parse_all(tokens, |parser| parser.parse_select_item(), |item| consume(&item))
}

/// Reads all of `tokens` by `rule`, and runs `consume` where it is safe to drop the tree.
pub(crate) fn parse_all<Read: ast::VisitMut, T>(
    tokens: Vec<TokenWithSpan>,
    rule: fn(&mut Parser) -> Result<Read, ParserError>,
    consume: impl FnOnce(Read) -> Result<T>,
) -> Result<T> {
    let joins = tokens.iter().filter(|token| is_word(token, "join")).count();
    if joins > MAX_JOINS {
        return Err(Error::limit(format!("the statement has more than {MAX_JOINS} joins")));
    }
    let names_windows = tokens.iter().any(|token| is_word(token, "window"));
    let into = tokens.iter().skip_while(|token| !is_word(token, "into"));
    let mut after_name = into.skip(2).step_by(2).skip_while(|token| token.token == Token::Period);
    let syntax =
        Syntax { insert_alias: after_name.next().is_some_and(|token| is_word(token, "as")) };
    with_stack(tokens.len(), joins, || {
        let mut parser = new_parser(&syntax, tokens);
        let error = match rule(&mut parser) {
            Ok(mut tree) if parser.peek_token_ref().token == Token::EOF => {
                if names_windows {
                    inline_named_windows(&mut tree)?;
                }
                return consume(tree);
            }
            Ok(_) => parser.expected_ref::<()>("the end", parser.peek_token_ref()).unwrap_err(),
            Err(error) => error,
        };
        let error = convert(error, &parser);
        Err(innermost(error, &syntax, parser.into_tokens()))
    })
}

fn new_parser(syntax: &Syntax, tokens: Vec<TokenWithSpan>) -> Parser<'_> {
    Parser::new(syntax).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(tokens)
}

/// When a parenthesised query is malformed, sqlparser backs up and complains about its first
/// words. Parsing that query by itself finds the real fault.
fn innermost(mut error: Error, syntax: &Syntax, mut tokens: Vec<TokenWithSpan>) -> Error {
    const ATTEMPTS: usize = 8;
    const WORDS_BACK: usize = 6;
    for _ in 0..ATTEMPTS {
        let is_fault = |token: &TokenWithSpan| Some(position(token.span.start)) == error.position();
        let Some(fault) = tokens.iter().position(is_fault) else { break };
        let opens_query = |&index: &usize| {
            tokens[index - 1].token == Token::LParen
                && ["select", "with", "values", "from"]
                    .iter()
                    .any(|word| is_word(&tokens[index], word))
        };
        let Some(start) = (fault.saturating_sub(WORDS_BACK).max(1)..=fault).rfind(opens_query)
        else {
            break;
        };
        let mut parser = new_parser(syntax, tokens.split_off(start));
        let Err(inner) = parser.parse_query().and_then(|_| parser.expect_token(&Token::RParen))
        else {
            break;
        };
        error = convert(inner, &parser);
        tokens = parser.into_tokens();
    }
    error
}

fn convert(error: ParserError, parser: &Parser) -> Error {
    let (ParserError::ParserError(text) | ParserError::TokenizerError(text)) = error else {
        return Error::limit(format!(
            "the statement is nested more than {MAX_NESTING} levels deep"
        ));
    };
    let located = text.rsplit_once(" at Line: ").and_then(|(message, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((message, Position::new(line.parse().ok()?, column.parse().ok()?)))
    });
    let (message, at) = located.unwrap_or((&text, position(parser.get_current_token().span.start)));
    let message = message
        .replacen("Expected:", "expected", 1)
        .replacen("found: EOF", "found the end of the statement", 1)
        .replacen("found:", "found", 1);
    Error::new(ErrorKind::Parse, format!("syntax error: {message}")).at(at)
}

/// Runs `work` with enough stack for the deepest tree that so many tokens and joins can make.
fn with_stack<T>(tokens: usize, joins: usize, work: impl FnOnce() -> T) -> T {
    const PER_TOKEN: usize = 256;
    const PER_JOIN: usize = 64 << 10;
    const PER_LEVEL: usize = 128 << 10;
    const ALWAYS_THERE: usize = 96 << 10;
    let unguarded = tokens * PER_TOKEN + joins * PER_JOIN;
    if unguarded <= ALWAYS_THERE {
        return work();
    }
    stacker::grow(unguarded + tokens.min(MAX_NESTING) * PER_LEVEL, work)
}
