//! DuckDB's `PIVOT` and its `UNPIVOT` statement, of which sqlparser reads only a part.
//!
//! The clauses are wrapped in the one form that it does read, `source PIVOT (f() FOR f IN (…))`, with a
//! marker in front. The dialect reads them on meeting the marker, and leaves them as a tuple of lists.

use everview_expr::{Error, ErrorKind, Result};
use sqlparser::ast::{Expr, Ident, InTarget, PivotValueSource};
use sqlparser::dialect::Dialect;
use sqlparser::dialect::Precedence;
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::dialect::Syntax;
use crate::rewrites::marker;
use crate::syntax::position;
use crate::tokens::{is_any_word, is_word};

/// The words that may follow the body of a query.
const QUERY_ENDINGS: &[&str] = &["order", "limit", "offset", "union", "except", "intersect"];

/// How far a pivot has been read at one depth of parentheses.
#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Outside,
    /// In the source of a statement, whose clauses will get this marker.
    Source(&'static str),
    /// In a statement's clauses.
    Clauses,
    /// In the parentheses that follow a source.
    Suffix,
}

pub(crate) fn wrap_pivots(tokens: Vec<TokenWithSpan>) -> Result<Vec<TokenWithSpan>> {
    let (mut state, mut enclosing) = (State::Outside, Vec::new());
    let mut result = Vec::with_capacity(tokens.len());
    let mut tokens = tokens.into_iter();
    while let Some(token) = tokens.next() {
        let span = token.span;
        let is_name = result.last().is_some_and(|last: &TokenWithSpan| last.token == Token::Period);
        let mut add = |added: Vec<Token>| {
            result.extend(added.into_iter().map(|added| TokenWithSpan::new(added, span)))
        };
        let ends_clauses =
            matches!(token.token, Token::RParen | Token::EOF) || is_any_word(&token, QUERY_ENDINGS);
        match state {
            _ if is_name => {}
            State::Source(kind) if is_any_word(&token, &["on", "using", "group"]) => {
                add(opening(kind));
                state = State::Clauses;
            }
            State::Source(kind) if ends_clauses => {
                let clauses = if kind == "PIVOT" { "ON, USING or GROUP BY" } else { "ON" };
                let message = format!("syntax error: {kind} needs {clauses}");
                return Err(Error::new(ErrorKind::Parse, message).at(position(span.start)));
            }
            State::Clauses if ends_clauses => {
                add(vec![Token::RParen, Token::RParen]);
                state = State::Outside;
            }
            State::Suffix if token.token == Token::RParen => add(vec![Token::RParen]),
            _ => {}
        }
        let kind = ["PIVOT", "UNPIVOT"].into_iter().find(|kind| !is_name && is_word(&token, kind));
        match (kind, &token.token) {
            (Some(kind), _) if is_statement(tokens.as_slice()) => {
                add(vec![Token::make_keyword("SELECT"), Token::Mul, Token::make_keyword("FROM")]);
                state = State::Source(kind);
                continue;
            }
            (Some("PIVOT"), _) if tokens.as_slice()[0].token == Token::LParen => {
                tokens.next();
                add(opening("PIVOT FOR"));
                enclosing.push(std::mem::replace(&mut state, State::Suffix));
                continue;
            }
            (_, Token::LParen) => enclosing.push(std::mem::take(&mut state)),
            (_, Token::RParen) => state = enclosing.pop().unwrap_or_default(),
            _ => {}
        }
        result.push(token);
    }
    Ok(result)
}

/// Whether a source follows, and not the clauses that come after one.
fn is_statement(rest: &[TokenWithSpan]) -> bool {
    let first = rest.iter().find(|token| token.token != Token::LParen);
    match (&rest[0].token, first) {
        (Token::LParen, Some(first)) => {
            is_any_word(first, &["select", "from", "with", "values", "pivot", "unpivot"])
        }
        (Token::Word(_), Some(first)) => {
            // A clause of the query follows a column that is called `pivot`.
            !is_any_word(first, &["include", "exclude", "from", "where", "group", "having"])
                && !is_any_word(first, QUERY_ENDINGS)
        }
        _ => false,
    }
}

fn opening(kind: &str) -> Vec<Token> {
    use Token::{LParen, RParen};
    let word = Token::make_keyword;
    vec![
        word("PIVOT"),
        LParen,
        word("f"),
        LParen,
        RParen,
        word("FOR"),
        word("f"),
        word("IN"),
        LParen,
        marker(kind),
    ]
}

/// The clauses of a wrapped pivot. An aliased expression is [`Expr::Named`].
pub(crate) enum Clauses<'a> {
    /// A listed column of `on` is an [`Expr::In`].
    Pivot {
        on: &'a [Expr],
        using: &'a [Expr],
        group_by: &'a [Expr],
    },
    Unpivot {
        on: &'a [Expr],
        label: &'a Ident,
        values: &'a Expr,
    },
}

impl<'a> Clauses<'a> {
    pub fn of(source: &'a PivotValueSource) -> Option<Self> {
        let PivotValueSource::List(list) = source else { return None };
        let [only] = &list[..] else { return None };
        let (Expr::Tuple(clauses), None) = (&only.expr, &only.alias) else { return None };
        match &clauses[..] {
            [Expr::Tuple(on), Expr::Tuple(using), Expr::Tuple(group_by)] => {
                Some(Self::Pivot { on, using, group_by })
            }
            [Expr::Tuple(on), Expr::Identifier(label), values] => {
                Some(Self::Unpivot { on, label, values })
            }
            _ => None,
        }
    }
}

type Parsed<T> = Result<T, ParserError>;

/// Reads the clauses that follow the marker `kind`.
pub(crate) fn parse_clauses(parser: &mut Parser, kind: &str) -> Parsed<Expr> {
    let (on, mut using) = match kind {
        "UNPIVOT" => return unpivot(parser),
        "PIVOT" => {
            (list(parser, &[Keyword::ON], listed)?, list(parser, &[Keyword::USING], aliased)?)
        }
        _ => {
            let using = parser.parse_comma_separated(aliased)?;
            parser.expect_keyword_is(Keyword::FOR)?;
            let mut on = vec![listed(parser)?];
            while parser.peek_token_ref().token != Token::RParen
                && !parser.peek_keyword(Keyword::GROUP)
            {
                on.push(listed(parser)?);
            }
            (on, using)
        }
    };
    if using.is_empty() {
        using.push(Parser::new(&Syntax::default()).try_with_sql("count(*)")?.parse_expr()?);
    }
    let group_by = list(parser, &[Keyword::GROUP, Keyword::BY], |parser| parser.parse_expr())?;
    Ok(Expr::Tuple([on, using, group_by].map(Expr::Tuple).into()))
}

fn unpivot(parser: &mut Parser) -> Parsed<Expr> {
    parser.expect_keyword_is(Keyword::ON)?;
    let on = parser.parse_comma_separated(aliased)?;
    let (mut label, mut values) = (Ident::new("name"), vec![Ident::new("value")]);
    if parser.parse_keywords(&[Keyword::INTO, Keyword::NAME]) {
        label = parser.parse_identifier()?;
        parser.expect_one_of_keywords(&[Keyword::VALUE, Keyword::VALUES])?;
        values = parser.parse_comma_separated(Parser::parse_identifier)?;
    }
    let values = values.into_iter().map(Expr::Identifier).collect();
    Ok(Expr::Tuple(vec![Expr::Tuple(on), Expr::Identifier(label), Expr::Tuple(values)]))
}

fn list(
    parser: &mut Parser,
    keywords: &[Keyword],
    item: fn(&mut Parser) -> Parsed<Expr>,
) -> Parsed<Vec<Expr>> {
    if parser.parse_keywords(keywords) {
        parser.parse_comma_separated(item)
    } else {
        Ok(Vec::new())
    }
}

fn aliased(parser: &mut Parser) -> Parsed<Expr> {
    let expr = parser.parse_expr()?;
    let next = parser.peek_token_ref();
    let is_alias =
        matches!(next.token, Token::Word(_)) && !is_any_word(next, &["as", "for", "group", "into"]);
    if is_alias || parser.parse_keyword(Keyword::AS) {
        return Ok(Expr::Named { expr: Box::new(expr), name: parser.parse_identifier()? });
    }
    Ok(expr)
}

/// `column [IN (value, …)]`.
fn listed(parser: &mut Parser) -> Parsed<Expr> {
    let column = parser.parse_subexpr(Syntax::default().prec_value(Precedence::Between))?;
    if !parser.parse_keyword(Keyword::IN) {
        return Ok(column);
    }
    parser.expect_token(&Token::LParen)?;
    let target = if is_any_word(parser.peek_token_ref(), &["select", "from", "with"]) {
        InTarget::Subquery(parser.parse_query()?)
    } else {
        InTarget::List(parser.parse_comma_separated(aliased)?)
    };
    parser.expect_token(&Token::RParen)?;
    Ok(Expr::In { expr: Box::new(column), target, negated: false, global: false })
}
