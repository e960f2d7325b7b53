//! `LIKE` and `ILIKE`.
//!
//! A pattern is the pieces between its `%`s. Each is matched as early as it can be, which never
//! needs undoing, so the time is at most the product of the two lengths. A constant pattern is
//! compiled once.

use arrow_array::ArrayRef;
use memchr::memmem::Finder;

use super::text::lower;
use super::{Function, text_of, total};
use crate::compare::each_bytes;
use crate::kernel::{Call, Outcome};
use crate::{Expr, Type};

const SIGNATURES: &str = "text, text -> boolean; text, text, text -> boolean";

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    total("like ~~ like_escape", SIGNATURES,
        "Whether text matches a pattern in which `%` is any run of characters and `_` is any one.",
        "'50% off' LIKE '__!%%' ESCAPE '!'", |call| like(call, false)).failing_if(can_fail),
    total("ilike ~~* ilike_escape", SIGNATURES, "`LIKE`, ignoring case.", "'Everview' ILIKE 'EVER%'",
        |call| like(call, true)).failing_if(can_fail),
];

fn can_fail(args: &[Expr], _: &Type) -> bool {
    args.len() > 2 && !matches!(constant_pattern(args, false), Some(Ok(_)))
}

fn constant_pattern(args: &[Expr], fold_case: bool) -> Option<Outcome<Pattern>> {
    Some(Pattern::new(text_of(&args[1])?, args.get(2).map_or(Some(""), text_of)?, fold_case))
}

fn like(call: &mut Call, fold_case: bool) -> ArrayRef {
    let matches = |pattern: &Pattern, text: &str| match fold_case {
        true => pattern.matches(lower(text).as_bytes()),
        false => pattern.matches(text.as_bytes()),
    };
    match call.expr.prepared(|| constant_pattern(call.expr.args(), fold_case)) {
        Some(Ok(pattern)) if fold_case => call.map(|text| Ok(matches(pattern, text))),
        Some(Ok(pattern)) => call.booleans(each_bytes(&call.args[0], |text| pattern.matches(text))),
        _ => {
            let (text, pattern, escape) = (call.arg(0), call.arg(1), call.arg_or(2, ""));
            call.each(|row| {
                Ok(matches(
                    &Pattern::new(pattern.at(row), escape.at(row), fold_case)?,
                    text.at(row),
                ))
            })
        }
    }
}

/// Stands for `_` in a piece. UTF-8 never has this byte.
const ANY_CHARACTER: u8 = 0xFF;

struct Piece {
    bytes: Vec<u8>,
    /// Finds the piece, if it has no `_`.
    finder: Option<Finder<'static>>,
}

struct Pattern(Vec<Piece>);

fn starts_character(byte: &u8) -> bool {
    byte & 0xC0 != 0x80
}

impl Pattern {
    fn new(pattern: &str, escape: &str, fold_case: bool) -> Outcome<Self> {
        if escape.len() > 1 {
            return Err("the escape of a LIKE pattern must be one ASCII character, or empty".into());
        }
        let (mut pieces, mut piece, mut characters) = (Vec::new(), Vec::new(), pattern.chars());
        while let Some(character) = characters.next() {
            let literal = match character {
                _ if escape.starts_with(character) => {
                    characters.next().ok_or("a LIKE pattern must not end with its escape")?
                }
                '%' => {
                    pieces.push(std::mem::take(&mut piece));
                    continue;
                }
                '_' => {
                    piece.push(ANY_CHARACTER);
                    continue;
                }
                _ => character,
            };
            let literal = literal.to_lowercase().next().filter(|_| fold_case).unwrap_or(literal);
            piece.extend(literal.encode_utf8(&mut [0; 4]).bytes());
        }
        pieces.push(piece);
        let compile = |bytes: Vec<u8>| {
            let finder =
                (!bytes.contains(&ANY_CHARACTER)).then(|| Finder::new(&bytes).into_owned());
            Piece { bytes, finder }
        };
        Ok(Self(pieces.into_iter().map(compile).collect()))
    }

    fn matches(&self, text: &[u8]) -> bool {
        let Some(rest) = self.0[0].strip_from_start(text) else { return false };
        let [_, middle @ .., last] = self.0.as_slice() else { return rest.is_empty() };
        let rest = last.strip_from_end(rest);
        rest.and_then(|rest| middle.iter().try_fold(rest, |rest, piece| piece.pass(rest))).is_some()
    }
}

impl Piece {
    #[inline]
    fn strip_from_start<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        self.bytes.iter().try_fold(text, |text, &wanted| match text.split_first()? {
            (&byte, rest) if byte == wanted => Some(rest),
            (_, rest) if wanted == ANY_CHARACTER => {
                Some(&rest[rest.iter().position(starts_character).unwrap_or(rest.len())..])
            }
            _ => None,
        })
    }

    #[inline]
    fn strip_from_end<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        self.bytes.iter().try_rfold(text, |text, &wanted| match text.split_last()? {
            (&byte, rest) if byte == wanted => Some(rest),
            _ if wanted == ANY_CHARACTER => Some(&text[..text.iter().rposition(starts_character)?]),
            _ => None,
        })
    }

    /// What follows the piece's first occurrence.
    fn pass<'a>(&self, text: &'a [u8]) -> Option<&'a [u8]> {
        match &self.finder {
            Some(finder) => Some(&text[finder.find(text)? + self.bytes.len()..]),
            None => (0..text.len())
                .filter(|&at| starts_character(&text[at]))
                .find_map(|at| self.strip_from_start(&text[at..])),
        }
    }
}
