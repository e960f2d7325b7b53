//! The statements about views and replacements that sqlparser does not know.
//!
//! `CREATE REPLACEMENT` is respelled as a `CREATE MATERIALIZED VIEW`. The others hold nothing but
//! names and options, so they are read straight into a [`Statement`].

use everview_expr::{Error, ErrorKind, Result};
use sqlparser::ast::{Ident, SqlOption};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::Statement;
use crate::definitions::view_option;
use crate::syntax::{object, position};
use crate::tokens::is_word;

/// Reads a statement's tokens from the left.
struct Words<'a>(&'a [TokenWithSpan]);

impl Words<'_> {
    /// Passes `words` if they come next.
    fn take(&mut self, words: &[&str]) -> bool {
        let found = self.0.len() > words.len()
            && self.0.iter().zip(words).all(|(token, word)| is_word(token, word));
        if found {
            self.0 = &self.0[words.len()..];
        }
        found
    }

    fn expected<T>(&self, what: &str) -> Result<T> {
        let found = match &self.0[0].token {
            Token::EOF => "the end of the statement".to_owned(),
            token => token.to_string(),
        };
        let message = format!("syntax error: expected {what}, found {found}");
        Err(Error::new(ErrorKind::Parse, message).at(position(self.0[0].span.start)))
    }

    fn require(&mut self, words: &[&str]) -> Result<()> {
        if self.take(words) { Ok(()) } else { self.expected(&words.join(" ").to_uppercase()) }
    }

    fn name(&mut self) -> Result<String> {
        let mut parts = Vec::new();
        loop {
            let Token::Word(word) = &self.0[0].token else { return self.expected("a name") };
            parts.push(Ident::with_span(self.0[0].span, &word.value));
            let continues = self.0[1].token == Token::Period;
            self.0 = &self.0[1 + usize::from(continues)..];
            if !continues {
                return Ok(object(&Vec::from_iter(&parts))?.value.clone());
            }
        }
    }
}

/// Reads a parenthesised list of options that ends the statement.
pub(crate) fn options(parser: &mut Parser) -> Result<Vec<SqlOption>, ParserError> {
    parser.expect_token(&Token::LParen)?;
    let options = parser.parse_comma_separated(Parser::parse_sql_option)?;
    parser.expect_token(&Token::RParen).map(|_| options)
}

/// The statement, if `tokens` start as one of these does.
pub(crate) fn command(tokens: &[TokenWithSpan]) -> Result<Option<Statement>> {
    let mut words = Words(tokens);
    let statement = if words.take(&["refresh"]) {
        words.require(&["materialized", "view"])?;
        Statement::Refresh { name: words.name()? }
    } else if words.take(&["alter", "materialized", "view"]) {
        let name = words.name()?;
        if words.take(&["set"]) {
            let options = crate::parser::parse_all(words.0.to_vec(), options, |options| {
                options.iter().map(view_option).collect()
            })?;
            return Ok(Some(Statement::AlterView { name, options }));
        }
        if !words.take(&["apply", "replacement"]) {
            return words.expected("SET or APPLY REPLACEMENT");
        }
        Statement::ApplyReplacement { view: name, replacement: words.name()? }
    } else if words.take(&["drop", "replacement"]) {
        let if_exists = words.take(&["if", "exists"]);
        Statement::DropReplacement { name: words.name()?, if_exists }
    } else if words.take(&["show", "create"]) {
        if !words.take(&["replacement"]) {
            return words.expected("MATERIALIZED VIEW or REPLACEMENT");
        }
        Statement::ShowCreateReplacement { name: words.name()? }
    } else {
        return Ok(None);
    };
    if words.0[0].token == Token::EOF { Ok(Some(statement)) } else { words.expected("the end") }
}

/// If `tokens` create a replacement, respells them and gives the name of the view that it is for.
pub(crate) fn respell_replacement(tokens: &mut Vec<TokenWithSpan>) -> Result<Option<String>> {
    let mut words = Words(tokens);
    if !words.take(&["create", "replacement"]) {
        return Ok(None);
    }
    let states_kind_first = words.take(&["materialized", "view"]);
    let name_start = tokens.len() - words.0.len();
    words.name()?;
    let name_end = tokens.len() - words.0.len();
    words.require(&["for"])?;
    if !words.take(&["materialized", "view"]) && !states_kind_first {
        return words.expected("MATERIALIZED VIEW");
    }
    let view = words.name()?;
    let (rest, span) = (tokens.len() - words.0.len(), tokens[1].span);
    tokens.drain(name_end..rest);
    let kind = ["MATERIALIZED", "VIEW"].map(Token::make_keyword);
    tokens.splice(1..name_start, kind.map(|word| TokenWithSpan::new(word, span)));
    Ok(Some(view))
}
