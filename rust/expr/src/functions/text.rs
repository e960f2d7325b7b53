//! Functions on text. Positions count Unicode code points, from 1.

use arrow_array::ArrayRef;

use super::{Function, delegate, partial, total};
use crate::kernel::{Call, Outcome, Values};
use crate::{Expr, Operand, Result, Type, Value};

/// The most bytes that one call may make of a count, as in `repeat`.
pub(super) const LONGEST: usize = 1 << 28;

const TRIM: &str = "text -> text; text, text -> text";

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    total("||", "any, any -> text; blob, blob -> blob; list, list -> list", "Joins two texts or lists, or gives NULL if either is.",
        "'row ' || 7", |call| match call.ty() {
            Type::List(_) => super::lists::concat(call),
            Type::Blob => call.map2(|a: &[u8], b: &[u8]| Ok([a, b].concat())),
            _ => call.map2(|a: &str, b: &str| Ok([a, b].concat())),
        }).bound_by(|function, args| match args {
            [_, _] if has_list(args) => super::lists::bind_concat(function, args),
            [a, b] if *a.ty() != Type::Blob || *b.ty() != Type::Blob => bind_as_text(function, args, 2),
            _ => Ok(None),
        }),
    total("concat", "any, ... -> text", "Joins values as text, skipping NULLs.", "concat('a', NULL, 1)",
        |call| join(call, 0)).bound_by(|function, args| match has_list(args) {
            true => delegate("list_concat", args),
            false => bind_as_text(function, args, 1),
        }).seeing_nulls(),
    total("concat_ws", "text, any, ... -> text", "Joins values, and the elements of lists, with a separator, skipping NULLs.",
        "concat_ws('-', 'a', NULL, 'b')", |call| join(call, 1))
        .bound_by(bind_separated).seeing_nulls(),
    total("length len char_length character_length", "text -> bigint; list -> bigint", "The number of characters or elements.",
        "length('naïve')", |call| call.map(|text: &str| Ok(length(text))))
        .bound_by(|_, args| if has_list(args) { delegate("array_length", args) } else { Ok(None) }),
    total("strlen", "text -> bigint", "The number of bytes of text.", "strlen('naïve')",
        |call| call.map(|bytes: &[u8]| Ok(bytes.len() as i64))),
    total("octet_length", "blob -> bigint", "The number of bytes of a blob.", "octet_length('abc'::BLOB)",
        |call| call.map(|bytes: &[u8]| Ok(bytes.len() as i64))),
    total("bit_length", "text -> bigint", "The number of bits of text.", "bit_length('abc')",
        |call| call.map(|bytes: &[u8]| Ok(8 * bytes.len() as i64))),
    total("lower lcase", "text -> text", "Converts to lower case.", "lower('ÉCOLE')",
        |call| call.map(|text| Ok(lower(text)))),
    total("upper ucase", "text -> text", "Converts to upper case.", "upper('école')",
        |call| call.map(|text| Ok(upper(text)))),
    total("substring substr", "text, bigint -> text; text, bigint, bigint -> text",
        "The characters from a position, which counts from the end if it is negative, up to a length.",
        "substring('everview', 5, 4)", |call| {
            let (text, start, count) = (call.arg(0), call.arg(1), call.arg_or(2, i64::MAX));
            call.each(|row| Ok(substring(text.at(row), start.at(row), count.at(row))))
        }),
    total("left", "text, bigint -> text", "The first n characters, or all but the last -n.", "left('everview', 4)",
        |call| call.map2(|text, n: i64| Ok(between(text, 0, if n < 0 { length(text) + n } else { n })))),
    total("right", "text, bigint -> text", "The last n characters, or all but the first -n.", "right('everview', 4)",
        |call| call.map2(|text, n: i64| {
            Ok(between(text, if n < 0 { n.saturating_neg() } else { length(text) - n }, i64::MAX))
        })),
    total("trim", TRIM, "Removes spaces, or the given characters, from both ends.", "trim('  a  ')",
        |call| trim(call, |text, unwanted| text.trim_matches(unwanted))),
    total("ltrim", TRIM, "Removes spaces, or the given characters, from the start.", "ltrim('007', '0')",
        |call| trim(call, |text, unwanted| text.trim_start_matches(unwanted))),
    total("rtrim", TRIM, "Removes spaces, or the given characters, from the end.", "rtrim('1.500', '0')",
        |call| trim(call, |text, unwanted| text.trim_end_matches(unwanted))),
    partial("lpad", "text, int, text -> text", "Pads on the left, or cuts, to a length.", "lpad('7', 3, '0')",
        |call| pad(call, |text, padding| [padding, text].concat())),
    partial("rpad", "text, int, text -> text", "Pads on the right, or cuts, to a length.", "rpad('a', 4, '.-')",
        |call| pad(call, |text, padding| [text, padding].concat())),
    partial("repeat", "text, bigint -> text", "Repeats text.", "repeat('ab', 3)",
        |call| {
            let (texts, counts) = (call.arg::<&str>(0), call.arg(1));
            call.foresee(|row| bounded(counts.at(row), texts.at(row).len()).unwrap_or(0) * texts.at(row).len());
            call.map2(|text: &str, n: i64| Ok(text.repeat(bounded(n, text.len())?)))
        }),
    total("replace", "text, text, text -> text", "Replaces every occurrence.", "replace('a-b-c', '-', '+')",
        replace),
    total("translate", "text, text, text -> text",
        "Replaces each character of the second argument by its counterpart in the third, or by nothing.",
        "translate('12345', '143', 'ax')", |call| call.map3(|text: &str, old: &str, new: &str| {
            let translate = |c| old.chars().position(|it| it == c).map_or(Some(c), |at| new.chars().nth(at));
            Ok(text.chars().filter_map(translate).collect::<String>())
        })),
    total("reverse", "text -> text", "Reverses the characters, keeping accents and joined emoji whole.",
        "reverse('abc')", |call| call.map(|text| Ok(reverse(text)))),
    total("starts_with prefix ^@", "text, text -> boolean", "Whether text starts with other text.",
        "starts_with('everview', 'ever')", |call| call.map2(|text: &[u8], part| Ok(text.starts_with(part))))
        .bound_by(|_, args| as_like(args, "", "%")),
    total("ends_with suffix", "text, text -> boolean", "Whether text ends with other text.",
        "ends_with('everview', 'view')", |call| call.map2(|text: &[u8], part| Ok(text.ends_with(part))))
        .bound_by(|_, args| as_like(args, "%", "")),
    total("contains", "text, text -> boolean; list, any -> boolean; map, any -> boolean",
        "Whether text contains other text, a list an element, or a map a key.",
        "contains('everview', 'rv')", |call| call.map2(|text: &str, part: &str| Ok(text.contains(part))))
        .bound_by(|_, args| match args.first().map(Operand::ty) {
            Some(Type::List(_)) => delegate("list_contains", args),
            Some(Type::Map(_)) => delegate("map_contains", args),
            _ => as_like(args, "%", "%"),
        }),
    total("strpos instr position", "text, text -> bigint", "The position of the first occurrence, or 0.",
        "strpos('everview', 'view')", |call| call.map2(|text: &str, part: &str| {
            Ok(text.find(part).map_or(0, |at| length(&text[..at]) + 1))
        })),
    total("split_part", "text, text, bigint -> text",
        "The nth field between separators, counted from the end if n is negative.",
        "split_part('a,b,c', ',', 2)", |call| call.map3(|text, separator, n| Ok(split_part(text, separator, n)))),
    total("string_split str_split string_to_array split", "text, text -> text[]",
        "The fields between separators. An empty separator gives the characters.", "string_split('a,b,,c', ',')",
        |call| call.map_values(|args| Ok(match (args[0].text(), args[1].text()) {
            (None, _) => Value::Null,
            (Some(text), None) => texts([text]),
            (Some(text), Some("")) => texts(text.split_inclusive(|_| true)),
            (Some(text), Some(separator)) => texts(text.split(separator)),
        }))).seeing_nulls(),
    total("ascii", "text -> int", "The code point of the first character, or 0.", "ascii('a')",
        |call| call.map(|text: &str| Ok(text.chars().next().map_or(0, |first| first as i64)))),
    total("unicode ord", "text -> int", "The code point of the first character, or -1.", "unicode('é')",
        |call| call.map(|text: &str| Ok(text.chars().next().map_or(-1, |first| first as i64)))),
    partial("chr", "int -> text", "The character with a code point.", "chr(233)", |call| call.map(|code: i64| {
        char::from_u32(code as u32).map(String::from).ok_or_else(|| format!("{code} is not a code point"))
    })),
    total("hex to_hex", "text -> text; blob -> text; bigint -> text; ubigint -> text", "Spells in hexadecimal.",
        "hex(255)", |call| match call.arg_type(0).is_integer() {
            true => call.map(|number: i64| Ok(format!("{number:X}"))),
            false => call.map(|bytes: &[u8]| Ok(bytes.iter().map(|it| format!("{it:02X}")).collect::<String>())),
        }),
    partial("parse_integer", "text, boolean -> hugeint",
        "The integer that a sign and digits spell. Other text fails if the second argument is true, and else gives NULL. DuckDB does not have it.",
        "parse_integer('1.5', false)", |call| call.map2(|text: &str, strict: i128| match text.parse::<i128>() {
            Ok(number) if number.unsigned_abs() < 10_u128.pow(38) => Ok(Some(number)),
            _ if strict == 0 => Ok(None),
            _ => Err(format!("cannot convert '{text:.200}' to an integer")),
        })).bound_by(|function, args| match args {
            [text, _] if *text.ty() == Type::Text => function.bound(args, &[Type::Text, Type::Bool], Type::HUGEINT),
            _ => Ok(None),
        }),
    total("encode", "text -> blob", "The UTF-8 bytes of text.", "encode('é')",
        |call| call.map(|bytes: &[u8]| Ok(bytes.to_vec()))),
    partial("decode", "blob -> text", "The text that UTF-8 bytes spell.", "decode(encode('é'))",
        |call| call.map(|bytes| str::from_utf8(bytes).map_err(|_| "the blob is not valid UTF-8".into()))),
];

/// A search for constant text as a `LIKE`, so that both spellings have one digest and one kernel.
fn as_like(args: &[Operand], before: &str, after: &str) -> Result<Option<Expr>> {
    let [text, part] = args else { return Ok(None) };
    match super::text_of(&part.expr).filter(|part| !part.contains(['%', '_'])) {
        Some(part) if *text.ty() == Type::Text => {
            let pattern = Value::Text([before, part, after].concat().into());
            delegate("like", &[text.clone(), Expr::literal(pattern, Type::Text).into()])
        }
        _ => Ok(None),
    }
}

fn has_list(args: &[Operand]) -> bool {
    args.iter().any(|arg| matches!(arg.ty(), Type::List(_)))
}

fn bind_as_text(
    function: &'static Function,
    args: &[Operand],
    least: usize,
) -> Result<Option<Expr>> {
    (args.len() >= least).then(|| function.applied(args, &[Type::Text], Type::Text)).transpose()
}

fn bind_separated(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    let mut args = args.to_vec();
    let Some((separator, parts)) = args.split_first_mut() else { return Ok(None) };
    for part in parts {
        match part.ty() {
            Type::List(element) if matches!(**element, Type::List(_)) => return Ok(None),
            Type::List(_) => *part = super::list_search::joined(part, separator.clone())?.into(),
            _ => {}
        }
    }
    bind_as_text(function, &args, 2)
}

/// A list of texts.
pub(super) fn texts<'a>(parts: impl IntoIterator<Item = &'a str>) -> Value {
    Value::List(parts.into_iter().map(|part| Value::Text(part.into())).collect())
}

/// Joins the arguments from `first` on. An argument before that is the separator.
fn join(call: &mut Call, first: usize) -> ArrayRef {
    let args: Vec<Values<&str>> = (0..call.args.len()).map(|arg| call.arg(arg)).collect();
    call.foresee(|row| {
        let separators = if first == 0 { 0 } else { args[0].at(row).len() * (args.len() - 2) };
        separators + args[first..].iter().map(|arg| arg.at(row).len()).sum::<usize>()
    });
    if call.allowance.is_spent() {
        return call.each(|_| Ok(""));
    }
    let mut parts = Vec::with_capacity(args.len());
    let joined = (0..call.rows).map(|row| {
        let separator =
            if first == 0 { "" } else { (!call.is_null(0, row)).then(|| args[0].at(row))? };
        let present = (first..args.len()).filter(|&arg| !call.is_null(arg, row));
        parts.clear();
        parts.extend(present.map(|arg| args[arg].at(row)));
        Some(parts.join(separator))
    });
    let joined = joined.collect();
    call.finish(joined)
}

pub(super) fn length(text: &str) -> i64 {
    text.chars().count() as i64
}

/// Like DuckDB, maps each character to exactly one.
pub(super) fn lower(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    text.chars().map(|c| c.to_lowercase().next().unwrap_or(c)).collect()
}

fn upper(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_uppercase();
    }
    let upper = |c: char| match c.to_uppercase() {
        _ if c == 'ß' => 'ẞ',
        mut mapped if mapped.len() == 1 => mapped.next().unwrap_or(c),
        _ => c,
    };
    text.chars().map(upper).collect()
}

/// The characters from `start` up to `end`, counted from 0, that `text` has.
pub(super) fn between(text: &str, start: i64, end: i64) -> &str {
    let clamp = |position: i64| position.clamp(0, text.len() as i64) as usize;
    let (start, end) = (clamp(start), clamp(end.max(start)));
    if text.as_bytes()[..end].is_ascii() {
        return &text[start..end];
    }
    let offset = |position| text.char_indices().nth(position).map_or(text.len(), |(at, _)| at);
    &text[offset(start)..offset(end)]
}

/// A negative count takes the characters before the position.
fn substring(text: &str, position: i64, count: i64) -> &str {
    let start = if position < 0 { length(text) + position } else { position - 1 };
    let end = start.saturating_add(count);
    between(text, start.min(end), start.max(end))
}

type Trim = for<'a> fn(&'a str, &dyn Fn(char) -> bool) -> &'a str;

fn trim(call: &mut Call, trim: Trim) -> ArrayRef {
    // Unicode's space separators, which leave out tabs and line breaks.
    let is_space =
        |c: char| c.is_whitespace() && !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}');
    match call.args.len() {
        1 => call.map(|text| Ok(trim(text, &is_space))),
        _ => call.map2(|text, unwanted: &str| Ok(trim(text, &|c| unwanted.contains(c)))),
    }
}

/// `count` as a number of repeats, if so many of `bytes` each are not too long.
fn bounded(count: i64, bytes: usize) -> Outcome<usize> {
    let count = if bytes == 0 { 0 } else { count.max(0) as usize };
    if count.saturating_mul(bytes) > LONGEST {
        return Err(format!("the text would be longer than {LONGEST} bytes"));
    }
    Ok(count)
}

fn replace(call: &mut Call) -> ArrayRef {
    let [texts, olds, news] = [0, 1, 2].map(|index| call.arg::<&str>(index));
    call.foresee(|row| {
        let (text, old, new) = (texts.at(row), olds.at(row), news.at(row));
        // Counting takes a pass, and is only needed before a row that could be very long.
        let is_long = !old.is_empty() && text.len().saturating_mul(new.len()) > LONGEST;
        if is_long { text.matches(old).count().saturating_mul(new.len()) } else { 0 }
    });
    call.each(|row| {
        let (text, old) = (texts.at(row), olds.at(row));
        Ok(if old.is_empty() { text.into() } else { text.replace(old, news.at(row)) })
    })
}

fn pad(call: &mut Call, join: fn(&str, &str) -> String) -> ArrayRef {
    let lengths = call.arg(1);
    call.foresee(|row| bounded(lengths.at(row), 1).unwrap_or(0));
    call.map3(|text, n, filler| Ok(join(between(text, 0, n), &padding(text, n, filler)?)))
}

fn padding(text: &str, wanted: i64, filler: &str) -> Outcome<String> {
    let missing = bounded(wanted - length(text), 1)?;
    if missing > 0 && filler.is_empty() {
        return Err("cannot pad with empty text".into());
    }
    Ok(filler.chars().cycle().take(missing).collect())
}

fn reverse(text: &str) -> String {
    static GRAPHEME: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        let pattern = r"(?s)\r\n|(?:\p{gcb=RI}{2}|\p{gcb=L}+\p{gcb=V}*\p{gcb=T}*|.)(?:\x{200D}\p{Extended_Pictographic}|[\p{gcb=Extend}\p{gcb=SpacingMark}\x{200D}])*";
        regex::Regex::new(pattern).expect("the pattern is valid")
    });
    if text.is_ascii() {
        return text.chars().rev().collect();
    }
    let graphemes: Vec<&str> = GRAPHEME.find_iter(text).map(|found| found.as_str()).collect();
    graphemes.into_iter().rev().collect()
}

fn split_part<'a>(text: &'a str, separator: &str, n: i64) -> &'a str {
    let count =
        || if separator.is_empty() { length(text) } else { text.split(separator).count() as i64 };
    match if n < 0 { count() + n } else { n - 1 } {
        ..0 => "",
        index if separator.is_empty() => between(text, index, index + 1),
        index => text.split(separator).nth(index as usize).unwrap_or(""),
    }
}
