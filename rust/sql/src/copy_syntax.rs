//! `COPY`, of which sqlparser knows only PostgreSQL's options.

use std::ops::ControlFlow;

use sqlparser::ast::{self, Ident, VisitMut, VisitorMut};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{IsOptional, Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::dialect::Syntax;

pub(crate) struct CopyStatement {
    pub subject: Subject,
    pub path: ast::Expr,
    pub options: Vec<(Ident, ast::Expr)>,
}

pub(crate) enum Subject {
    /// A table, and the columns that are listed.
    Into(ast::ObjectName, Vec<Ident>),
    OutOf(Box<ast::Query>),
}

impl VisitMut for CopyStatement {
    fn visit<V: VisitorMut>(&mut self, visitor: &mut V) -> ControlFlow<V::Break> {
        match &mut self.subject {
            Subject::Into(..) => ControlFlow::Continue(()),
            Subject::OutOf(query) => query.visit(visitor),
        }
    }
}

pub(crate) fn parse_copy(parser: &mut Parser) -> Result<CopyStatement, ParserError> {
    parser.expect_keyword(Keyword::COPY)?;
    let subject = if parser.consume_token(&Token::LParen) {
        let query = parser.parse_query()?;
        parser.expect_token(&Token::RParen)?;
        parser.expect_keyword(Keyword::TO)?;
        Subject::OutOf(query)
    } else {
        let table = parser.parse_object_name(false)?;
        let columns = parser.parse_parenthesized_column_list(IsOptional::Optional, false)?;
        match parser.expect_one_of_keywords(&[Keyword::FROM, Keyword::TO])? {
            Keyword::FROM => Subject::Into(table, columns),
            _ => Subject::OutOf(select(&table, &columns)?),
        }
    };
    let path = match parser.peek_token_ref().token {
        Token::Word(_) => return parser.expected_ref("a path in quotes", parser.peek_token_ref()),
        _ => parser.parse_prefix()?,
    };
    _ = parser.parse_keyword(Keyword::WITH);
    let mut options = Vec::new();
    if parser.consume_token(&Token::LParen) {
        options = parser.parse_comma_separated(option)?;
        parser.expect_token(&Token::RParen)?;
    }
    Ok(CopyStatement { subject, path, options })
}

/// A name and its value, which by default is true.
fn option(parser: &mut Parser) -> Result<(Ident, ast::Expr), ParserError> {
    let name = parser.parse_identifier()?;
    _ = parser.consume_token(&Token::Eq);
    let value = match parser.peek_token_ref().token {
        Token::Comma | Token::RParen => ast::Expr::value(ast::Value::Boolean(true)),
        _ => parser.parse_expr()?,
    };
    Ok((name, value))
}

/// The query for `columns` of `table`, or else for all.
fn select(table: &ast::ObjectName, columns: &[Ident]) -> Result<Box<ast::Query>, ParserError> {
    fn names<'a>(names: impl Iterator<Item = &'a Ident>, between: Token) -> Vec<TokenWithSpan> {
        let quoted = |name: &Ident| {
            let word = Token::make_word(&name.value, Some('"'));
            [TokenWithSpan::wrap(between.clone()), TokenWithSpan::new(word, name.span)]
        };
        names.flat_map(quoted).skip(1).collect()
    }
    let keyword = |word| vec![TokenWithSpan::wrap(Token::make_keyword(word))];
    let list = match columns {
        [] => vec![TokenWithSpan::wrap(Token::Mul)],
        _ => names(columns.iter(), Token::Comma),
    };
    let table = names(table.0.iter().filter_map(|part| part.as_ident()), Token::Period);
    let tokens = [keyword("SELECT"), list, keyword("FROM"), table].concat();
    Parser::new(&Syntax::default()).with_tokens_with_locations(tokens).parse_query()
}
