//! Tokens, respelled where sqlparser would misread DuckDB's syntax, and split into statements.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use everview_expr::{Error, ErrorKind, Position, Result};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan, Tokenizer, Whitespace, Word};

use crate::dialect::{QUANTIFIERS, Syntax, is_comparison};
use crate::rewrites::{column_number, marker, rewrite};
use crate::syntax::position;

const MAX_BYTES: usize = 16 << 20;
/// Each takes about 500 bytes once it is parsed.
const MAX_TOKENS: usize = 3_000_000;

/// Keywords of other systems, which are ordinary names in DuckDB.
const ORDINARY: &[Keyword] = {
    use Keyword::*;
    &[
        CLUSTER, CONNECT, DISTRIBUTE, DIV, FORMAT, GLOBAL, MATCH, MEMBER, MINUS, OPEN, OPERATOR,
        OUTPUT, PREWHERE, REGEXP, RLIKE, SETTINGS, SORT, TOP, XOR,
    ]
};

/// The first place of each placeholder in a text, by its number or lowercase name.
pub(crate) type Placeholders = BTreeMap<String, Position>;

/// The tokens of `text`, without white space and comments.
pub(crate) fn significant(text: &str) -> Result<Vec<TokenWithSpan>> {
    if text.len() > MAX_BYTES {
        return Err(too_long(format!("{} MiB", MAX_BYTES >> 20)));
    }
    let mut tokens = Vec::new();
    tokenize(&with_comments_ended(text), &mut tokens)?;
    tokens.retain(is_significant);
    Ok(tokens)
}

fn is_significant(token: &TokenWithSpan) -> bool {
    !matches!(token.token, Token::Whitespace(_))
}

/// Adds to `tokens` those of `text`, up to any error.
fn tokenize(text: &str, tokens: &mut Vec<TokenWithSpan>) -> Result<()> {
    let (syntax, mut count) = (Syntax::default(), 0);
    let counted = |token: TokenWithSpan| {
        count += usize::from(is_significant(&token));
        // Nothing else stops the tokenizer, which could go on to fill more than a gigabyte.
        if count > MAX_TOKENS && cfg!(panic = "unwind") {
            resume_unwind(Box::new(()));
        }
        token
    };
    let mut tokenizer = Tokenizer::new(&syntax, text);
    let run = || tokenizer.tokenize_with_location_into_buf_with_mapper(tokens, counted);
    let outcome = catch_unwind(AssertUnwindSafe(run));
    if count > MAX_TOKENS {
        return Err(too_long(format!("{MAX_TOKENS} tokens")));
    }
    outcome.unwrap_or_else(|panic| resume_unwind(panic)).map_err(|error| {
        Error::new(ErrorKind::Parse, error.message.to_lowercase()).at(position(error.location))
    })
}

/// DuckDB also ends a `--` comment at a lone carriage return, and sqlparser does not. So where
/// there is one, comments become spaces, which leaves every token at its position.
fn with_comments_ended(text: &str) -> Cow<'_, str> {
    if text.split('\r').skip(1).all(|rest| rest.starts_with('\n')) {
        return text.into();
    }
    let mut tokens = Vec::new();
    // An error comes again, at its true position.
    _ = tokenize(&text.replace('\r', "\n"), &mut tokens);
    tokens.retain(|it| matches!(it.token, Token::Whitespace(Whitespace::SingleLineComment { .. })));
    let starts =
        BTreeMap::from_iter(tokens.iter().map(|it| (it.span.start.line, it.span.start.column)));
    let mut blanked = String::with_capacity(text.len());
    for (line, number) in text.split_inclusive(['\r', '\n']).zip(1_u64..) {
        let start = starts.get(&number).copied().unwrap_or(u64::MAX);
        let kept = |(it, column): (char, u64)| if column < start || it == '\n' { it } else { ' ' };
        blanked.extend(line.chars().zip(1..).map(kept));
    }
    blanked.into()
}

fn too_long(limit: String) -> Error {
    Error::limit(format!("the SQL is longer than {limit}"))
        .with_hint("Pass data as parameters or as a table, and run a long script in parts.")
}

/// The tokens of each statement that has any, each ending in an `EOF` that has a position.
pub(crate) fn statements(text: &str) -> Result<(Vec<Vec<TokenWithSpan>>, Placeholders)> {
    let mut tokens = significant(text)?;
    refuse_misread(&tokens)?;
    let placeholders = number_placeholders(&mut tokens);
    let (mut statements, mut current) = (Vec::new(), Vec::new());
    for token in with_select_lists(tokens) {
        if token.token == Token::SemiColon {
            statements.push(std::mem::take(&mut current));
        } else {
            push_respelled(&mut current, token);
        }
    }
    statements.push(current);
    statements.retain_mut(|tokens| {
        let end = tokens.last().map(|last| last.span.end);
        tokens.extend(end.map(|end| TokenWithSpan::new(Token::EOF, Span::new(end, end))));
        end.is_some()
    });
    Ok((statements.into_iter().map(rewrite).collect::<Result<_>>()?, placeholders))
}

/// Whether `token` is `word`, unquoted and in any case.
pub(crate) fn is_word(token: &TokenWithSpan, word: &str) -> bool {
    matches!(&token.token, Token::Word(found)
        if found.quote_style.is_none() && found.value.eq_ignore_ascii_case(word))
}

pub(crate) fn is_any_word(token: &TokenWithSpan, words: &[&str]) -> bool {
    words.iter().any(|word| is_word(token, word))
}

fn push_respelled(tokens: &mut Vec<TokenWithSpan>, next: TokenWithSpan) {
    if matches!(&tokens[..], [.., operator, quantifier, open] if open.token == Token::LParen
        && is_comparison(&operator.token) && is_any_word(quantifier, QUANTIFIERS))
        && next.token != Token::LParen
        && !is_any_word(&next, &["select", "with", "from", "values"])
    {
        tokens.push(TokenWithSpan::new(marker("ANY"), next.span));
    }
    let TokenWithSpan { token, span } = next;
    let previous = tokens.last();
    let touches =
        |other: Token| previous.is_some_and(|p| p.token == other && p.span.end == span.start);
    let follows = |word| previous.is_some_and(|previous| is_word(previous, word));
    let is_name = follows("as") || previous.is_some_and(|previous| previous.token == Token::Period);
    let starts_query = previous.is_none_or(|previous| {
        matches!(previous.token, Token::LParen | Token::RParen)
            || is_any_word(previous, &["union", "intersect", "except", "all"])
    }) || (follows("as")
        && tokens.iter().take(2).any(|token| is_word(token, "create")));
    let opens_filter = matches!(&tokens[..], [.., call, filter, open]
        if call.token == Token::RParen && is_word(filter, "filter") && open.token == Token::LParen);
    let token = match token {
        Token::Word(word) if opens_filter && word.keyword == Keyword::WHERE => Token::Word(word),
        token if opens_filter => {
            tokens.push(TokenWithSpan::new(Token::make_keyword("WHERE"), span));
            return push_respelled(tokens, TokenWithSpan { token, span });
        }
        Token::Word(word)
            if ORDINARY.contains(&word.keyword)
                || (word.keyword == Keyword::VIEW
                    && previous.is_some_and(|p| p.token == Token::Comma)) =>
        {
            Token::Word(Word { keyword: Keyword::NoKeyword, ..word })
        }
        Token::Mul if touches(Token::Mul) => {
            tokens.pop();
            Token::CustomBinaryOperator("**".into())
        }
        Token::Number(digits, false) if previous.is_some_and(|p| p.token == Token::Sharp) => {
            tokens.pop();
            column_number(&digits)
        }
        Token::Arrow => {
            tokens.push(TokenWithSpan::new(Token::Arrow, span));
            marker("->")
        }
        Token::Mul if matches!(&tokens[..], [.., order, by] if is_word(order, "order") && is_word(by, "by")) => {
            Token::make_keyword("ALL")
        }
        Token::Word(word) if word.keyword == Keyword::TABLE && starts_query => {
            let list = [Token::make_keyword("SELECT"), Token::Mul];
            tokens.extend(list.map(|added| TokenWithSpan::new(added, span)));
            Token::make_keyword("FROM")
        }
        Token::Overlap => Token::CustomBinaryOperator("&&".into()),
        Token::CaretAt => Token::CustomBinaryOperator("^@".into()),
        Token::EscapedStringLiteral(text) => Token::SingleQuotedString(text),
        Token::Word(word) if word.keyword == Keyword::ABORT && previous.is_none() => {
            Token::make_keyword("ROLLBACK")
        }
        Token::Word(word)
            if !is_name
                && word.quote_style.is_none()
                && word.value.eq_ignore_ascii_case("isnull") =>
        {
            tokens.push(TokenWithSpan::new(Token::make_keyword("IS"), span));
            Token::make_keyword("NULL")
        }
        token => token,
    };
    tokens.push(TokenWithSpan::new(token, span));
}

/// Adds `SELECT *` to a query that starts with `FROM` and has no select list before its other
/// clauses, which sqlparser would not read.
fn with_select_lists(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    use Keyword::*;
    #[derive(Clone, Copy, Default)]
    enum State {
        #[default]
        Start,
        FromFirst,
        Settled,
    }
    let (mut state, mut enclosing) = (State::Start, Vec::new());
    let mut result: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    for token in tokens {
        state = match &token.token {
            Token::LParen => {
                enclosing.push(state);
                State::Start
            }
            Token::RParen => enclosing.pop().unwrap_or_default(),
            Token::SemiColon => State::Start,
            Token::Word(word) if result.last().is_none_or(|last| last.token != Token::Period) => {
                match (state, word.keyword) {
                    (_, UNION | INTERSECT | EXCEPT) => State::Start,
                    (State::Start, FROM) => State::FromFirst,
                    (State::FromFirst, WHERE | GROUP | HAVING | WINDOW | QUALIFY) => {
                        let list = [Token::make_keyword("SELECT"), Token::Mul];
                        result.extend(list.map(|added| TokenWithSpan::new(added, token.span)));
                        State::Settled
                    }
                    (_, SELECT | UPDATE | DELETE | ORDER | CONFLICT) => State::Settled,
                    _ => state,
                }
            }
            _ => state,
        };
        result.push(token);
    }
    result
}

/// Refuses what sqlparser would read as something else, or reject without naming it.
fn refuse_misread(tokens: &[TokenWithSpan]) -> Result<()> {
    let mut opened = Vec::new();
    for (index, token) in tokens.iter().enumerate() {
        match token.token {
            Token::LParen | Token::LBracket => opened.push(&token.token),
            Token::RParen | Token::RBracket => _ = opened.pop(),
            _ => {}
        }
        let is_limited = index >= 2 && is_word(&tokens[index - 2], "limit");
        let ends_clause = tokens.get(index + 1).is_none_or(|next| {
            matches!(next.token, Token::RParen | Token::SemiColon) || is_word(next, "offset")
        });
        let before = |word| tokens.get(index + 1).is_some_and(|next| is_word(next, word));
        let is_first = index == 0 || tokens[index - 1].token == Token::SemiColon;
        let construct = match &token.token {
            _ if is_first && is_word(token, "checkpoint") => "CHECKPOINT",
            _ if is_first && is_word(token, "summarize") => "SUMMARIZE",
            _ if is_first && is_word(token, "comment") && before("on") => "COMMENT ON",
            Token::Mul if before("like") || before("ilike") => "* LIKE",
            Token::Minus
                if opened.last() == Some(&&Token::LBracket)
                    && tokens[index - 1].token == Token::Colon
                    && tokens.get(index + 1).is_some_and(|next| next.token == Token::Colon) =>
            {
                "- for the end of a slice"
            }
            Token::HexStringLiteral(digits)
                if token.span.end.column == token.span.start.column + digits.len() as u64 + 2 =>
            {
                "a hexadecimal number"
            }
            Token::Mod if is_limited && ends_clause => "LIMIT with a percentage",
            _ if is_limited && is_word(token, "percent") => "LIMIT with a percentage",
            _ if is_word(token, "for") && opened.last() == Some(&&Token::LBracket) => {
                "a list comprehension"
            }
            _ if is_word(token, "glob") => "GLOB",
            _ if is_word(token, "positional") && before("join") => "POSITIONAL JOIN",
            _ if is_word(token, "using") && before("sample") => "USING SAMPLE",
            _ if is_word(token, "using") && before("key") => "USING KEY",
            _ => continue,
        };
        return Err(Error::unsupported(construct).at(position(token.span.start)));
    }
    Ok(())
}

/// Respells every placeholder as `$` and its key. A `?` takes the number after the greatest so far.
fn number_placeholders(tokens: &mut [TokenWithSpan]) -> Placeholders {
    let mut placeholders = Placeholders::new();
    let mut greatest: usize = 0;
    for token in tokens {
        let Token::Placeholder(text) = &mut token.token else { continue };
        let number =
            if text == "?" { Some(greatest.saturating_add(1)) } else { text[1..].parse().ok() };
        greatest = greatest.max(number.unwrap_or(0));
        let key = number.map_or_else(|| text[1..].to_lowercase(), |number| number.to_string());
        *text = format!("${key}");
        placeholders.entry(key).or_insert(position(token.span.start));
    }
    placeholders
}
