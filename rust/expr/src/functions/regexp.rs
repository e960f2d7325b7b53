//! Regular expressions, in RE2's syntax as DuckDB reads it. Matching takes linear time.
//!
//! A constant pattern is compiled once, and one that varies whenever it differs from the last row's.

use arrow_array::ArrayRef;
use regex::{Captures, Regex, RegexBuilder};

use super::text::LONGEST;
use super::{Function, partial, text_of, total};
use crate::kernel::{Call, Outcome, Output};
use crate::{Error, Expr, Operand, Result, Type, Value, build};

const TEST: &str = "text, text -> boolean; text, text, text -> boolean";

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    total("regexp_matches", TEST,
        "Whether text contains a match. The options are `i` (ignore case), `s` (`.` matches a newline), `l` (literal) and, unlike in DuckDB, `u` (Polars' syntax, in which `\\w`, `\\d`, `\\s` and `\\b` know Unicode).",
        "regexp_matches('Flight 42', '^f.*\\d$', 'i')",
        |call| each_row(call, 2, false, |regex, text, _| Ok(regex.is_match(text))))
        .bound_by(|function, args| bind(function, args, 2)).failing_if(test_can_fail),
    total("regexp_full_match", TEST, "Whether all of the text matches.", "regexp_full_match('abc', 'a|abc')",
        |call| each_row(call, 2, true, |regex, text, _| Ok(regex.is_match(text))))
        .bound_by(|function, args| bind(function, args, 2)).failing_if(test_can_fail),
    partial("regexp_replace", "text, text, text -> text; text, text, text, text -> text",
        "Replaces the first match, or with option `g` every match. `\\1` stands for the first group.",
        "regexp_replace('a1b2', '(\\d)', '<\\1>', 'g')", |call| {
            let (rewrites, options) = (call.arg(2), call.arg_or(3, ""));
            each_row(call, 3, false, |regex, text, row| {
                replace(regex, text, rewrites.at(row), options.at(row).contains('g'))
            })
        }).bound_by(|function, args| bind(function, args, 3)),
    partial("regexp_extract", "text, text -> text; text, text, int -> text; text, text, int, text -> text",
        "The first match, or one of its groups, or empty text.", "regexp_extract('UA 1545', '(\\w+) (\\d+)', 2)",
        |call| {
            let groups = call.arg_or(2, 0_i64);
            each_row(call, 3, false, |regex, text, row| {
                let found = match groups.at(row) {
                    0 => regex.find(text),
                    group @ 1..=9 => regex.captures(text).and_then(|all| all.get(group as usize)),
                    group => return Err(format!("the group must be from 0 to 9, not {group}")),
                };
                Ok(found.map_or("", |found| found.as_str()))
            })
        }).bound_by(bind_extract),
    total("regexp_group", "text, text, bigint, text -> text",
        "Like `regexp_extract` with options, but NULL if the group matched nowhere. DuckDB does not have it.",
        "regexp_group('ac', 'a(b)?', 1, '')", |call| {
            let groups = call.arg::<i64>(2);
            each_row(call, 3, false, |regex, text, row| {
                Ok(regex.captures(text).and_then(|all| all.get(groups.at(row) as usize)).map(|found| found.as_str()))
            })
        }).bound_by(|function, args| bind(function, args, 3))
        .failing_if(|args, _| !matches!(constant_regex(args, 3, false), Some(Ok(_)))),
    partial("regexp_extract_all", "text, text -> text[]; text, text, int -> text[]; text, text, int, text -> text[]",
        "Every match, or one group of each.", "regexp_extract_all('a1 b22', '[a-z](\\d+)', 1)", |call| {
            let (groups, options) = (call.arg_or(2, 0_i64), call.arg_or(3, ""));
            each_row(call, 3, false, |regex, text, row| {
                extract_all(regex, text, groups.at(row), !options.at(row).contains('u'))
            })
        }).bound_by(|function, args| bind(function, args, 3)),
    partial("regexp_split_to_array string_split_regex str_split_regex", "text, text -> text[]; text, text, text -> text[]",
        "The fields between matches.", "regexp_split_to_array('a, b;c', '[,;] *')",
        |call| each_row(call, 2, false, |regex, text, _| Ok(split(regex, text)))).bound_by(bind_split),
    total("regexp_escape", "text -> text", "A pattern that matches just this text.", "regexp_escape('1.5 + x')",
        |call| call.map(|text: &str| {
            let special = |c: char| c.is_ascii() && !c.is_ascii_alphanumeric() && c != '_';
            Ok(text.chars().flat_map(|c| special(c).then_some('\\').into_iter().chain([c])).collect::<String>())
        })),
];

/// A constant NULL names no group, so it gives empty text.
fn bind_extract(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    let bound = bind(function, args, 3)?;
    match args {
        [text, pattern, group, ..] if group.expr.as_literal() == Some(&Value::Null) => {
            let emptied =
                |it: &Operand| build::call("left", vec![it.clone(), Expr::bigint(0).into()]);
            super::delegate("||", &[emptied(text)?.into(), emptied(pattern)?.into()])
        }
        _ => Ok(bound),
    }
}

/// A NULL pattern leaves the text whole, as a NULL separator does.
fn bind_split(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    let fields = bind(function, args, 2)?.map(Operand::from);
    let whole = build::call("string_split", vec![args[0].clone(), Expr::null(Type::Null).into()])?;
    build::case(vec![(build::is_null(args[1].clone())?.into(), whole.into())], fields).map(Some)
}

/// Unlike the `regex` crate's iterators, DuckDB takes an empty match `touching` the one before.
fn extract_all(regex: &Regex, text: &str, group: i64, touching: bool) -> Outcome<Value> {
    let (mut found, mut from) = (Vec::new(), Some(0).filter(|_| group >= 0));
    let mut last_end = None;
    while let Some(groups) = from.and_then(|from| regex.captures_at(text, from)) {
        if group as usize >= groups.len() {
            return Err(format!("the pattern has no group {group}"));
        }
        let part = groups.get(group as usize);
        let whole = groups.get_match();
        if last_end.replace(whole.end()) != Some(whole.end()) || touching {
            found.push(part.map_or(Value::Null, |part| Value::Text(part.as_str().into())));
        }
        from = match whole.is_empty() {
            true => text[whole.end()..].chars().next().map(|next| whole.end() + next.len_utf8()),
            false => Some(whole.end()),
        };
    }
    Ok(Value::List(found.into()))
}

/// An empty match at the start of a field ends it after one character.
fn split(regex: &Regex, mut text: &str) -> Value {
    if text.is_empty() && regex.as_str().is_empty() {
        return Value::List([].into());
    }
    let mut fields = Vec::new();
    while let Some((first, found)) = text.chars().next().zip(regex.find(text)) {
        let gap = if found.end() == 0 { first.len_utf8()..first.len_utf8() } else { found.range() };
        if found.end() == 0 && gap.end == text.len() {
            break;
        }
        fields.push(&text[..gap.start]);
        text = &text[gap.end..];
    }
    super::text::texts(fields.into_iter().chain([text]))
}

/// Refuses a constant pattern that is not valid. The options are the argument at `options`.
fn bind(function: &'static Function, args: &[Operand], options: usize) -> Result<Option<Expr>> {
    let expr = function.bind_by_signature(args)?;
    match constant_regex(expr.args(), options, false) {
        Some(Err(message)) => Err(Error::plan(message)),
        _ => Ok(Some(expr)),
    }
}

/// A pattern is checked when it is bound, but one that was folded later has not been.
fn test_can_fail(args: &[Expr], _: &Type) -> bool {
    !matches!(constant_regex(args, 2, true), Some(Ok(_)))
}

fn constant_regex(args: &[Expr], options: usize, whole: bool) -> Option<Outcome<Regex>> {
    Some(compile(text_of(args.get(1)?)?, args.get(options).map_or(Some(""), text_of)?, whole))
}

fn each_row<'a, R: Output>(
    call: &mut Call<'a>,
    options: usize,
    whole: bool,
    f: impl Fn(&Regex, &'a str, usize) -> Outcome<R>,
) -> ArrayRef {
    let constant = call.expr.prepared(|| constant_regex(call.expr.args(), options, whole));
    let (texts, patterns, options) = (call.arg(0), call.arg(1), call.arg_or(options, ""));
    let mut last = None;
    call.each(|row| {
        let regex = constant.as_ref().unwrap_or_else(|| {
            let source = (patterns.at(row), options.at(row));
            last.take_if(|(compiled, _)| *compiled != source);
            &last.get_or_insert_with(|| (source, compile(source.0, source.1, whole))).1
        });
        f(regex.as_ref().map_err(String::clone)?, texts.at(row), row)
    })
}

fn compile(pattern: &str, options: &str, whole: bool) -> Outcome<Regex> {
    let (mut ignore_case, mut dot_matches_newline, mut literal) = (false, false, false);
    for option in options.chars() {
        match option {
            'c' | 'i' => ignore_case = option == 'i',
            's' | 'm' | 'n' | 'p' => dot_matches_newline = option == 's',
            'l' => literal = true,
            'g' | 'u' | ' ' => {}
            _ => return Err(format!("'{option}' is not an option of regular expressions")),
        }
    }
    let source = match literal {
        true => regex::escape(pattern),
        false if options.contains('u') => pattern.into(),
        false => from_re2(pattern),
    };
    let source = if whole { format!(r"\A(?:{source})\z") } else { source };
    let mut builder = RegexBuilder::new(&source);
    builder.case_insensitive(ignore_case).dot_matches_new_line(dot_matches_newline);
    builder.build().map_err(|error| {
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("invalid regular expression '{pattern:.200}': {cause}")
    })
}

/// Respells what the `regex` crate reads otherwise than RE2: the Perl classes and word boundaries
/// are ASCII, classes have no set operations, a stray brace is literal, and `\Q…\E` quotes.
fn from_re2(pattern: &str) -> String {
    let (mut source, mut rest, mut in_class) = (String::new(), pattern, false);
    while let Some(character) = rest.chars().next() {
        let after = &rest[character.len_utf8()..];
        let until = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let is_count = |inside: &str| {
            inside.starts_with(|c: char| c.is_ascii_digit())
                && inside.bytes().all(|byte| byte.is_ascii_digit() || byte == b',')
        };
        let (length, respelled): (usize, Option<String>) = match (character, after.chars().next()) {
            ('\\', Some('Q')) => {
                let quoted = &rest[2..until(r"\E")];
                (until(r"\E"), Some(regex::escape(quoted.strip_suffix(r"\E").unwrap_or(quoted))))
            }
            ('\\', Some('p' | 'P' | 'x')) if after[1..].starts_with('{') => (until("}"), None),
            ('\\', Some(escaped)) => {
                let respelled = match escaped {
                    'd' => Some("[0-9]"),
                    'D' => Some("[^0-9]"),
                    'w' => Some("[[:word:]]"),
                    'W' => Some("[[:^word:]]"),
                    's' => Some(r"[\t\n\f\r ]"),
                    'S' => Some(r"[^\t\n\f\r ]"),
                    'b' => Some(r"(?-u:\b)"),
                    'B' => Some(r"(?-u:\B)"),
                    '<' => Some("<"),
                    '>' => Some(">"),
                    _ => None,
                };
                (1 + escaped.len_utf8(), respelled.map(String::from))
            }
            ('[', Some(':')) if in_class && rest.contains(":]") => (until(":]"), None),
            ('[' | '&' | '~', _) if in_class => (1, Some(format!("\\{character}"))),
            ('[', _) => {
                in_class = true;
                let opening = ["[^]", "[^", "[]"].into_iter().find(|it| rest.starts_with(it));
                (opening.map_or(1, str::len), None)
            }
            (']', _) => {
                in_class = false;
                (1, None)
            }
            ('{', _) if !after.split_once('}').is_some_and(|(inside, _)| is_count(inside)) => {
                (1, Some(r"\{".into()))
            }
            _ => (character.len_utf8(), None),
        };
        source += respelled.as_deref().unwrap_or(&rest[..length]);
        rest = &rest[length..];
    }
    source
}

fn replace(regex: &Regex, text: &str, rewrite: &str, all: bool) -> Outcome<String> {
    // Literal text, and then the group to insert after it, if any.
    let (mut pieces, mut rest) = (Vec::new(), rewrite);
    while let Some((before, after)) = rest.split_once('\\') {
        pieces.push(match after.bytes().next() {
            Some(b'\\') => (&rest[..=before.len()], None),
            Some(digit @ b'0'..=b'9') if usize::from(digit - b'0') < regex.captures_len() => {
                (before, Some(usize::from(digit - b'0')))
            }
            _ => {
                return Err(format!("invalid escape or group in the replacement '{rewrite:.200}'"));
            }
        });
        rest = &after[1..];
    }
    let mut made = 0;
    let expand = |groups: &Captures| {
        let group =
            |index: Option<usize>| index.and_then(|it| groups.get(it)).map_or("", |it| it.as_str());
        let parts = pieces.iter().flat_map(|&(literal, index)| [literal, group(index)]);
        let fits = |part: &&str| {
            made += part.len();
            made <= LONGEST
        };
        parts.chain([rest]).take_while(fits).collect::<String>()
    };
    let replaced = regex.replacen(text, usize::from(!all), expand);
    match made {
        ..=LONGEST => Ok(replaced.into_owned()),
        _ => Err(format!("the text would be longer than {LONGEST} bytes")),
    }
}
