//! Digests, and spellings of bytes and numbers as text.

use arrow_array::ArrayRef;
use arrow_cast::base64::{BASE64_STANDARD, Engine};
use md5::Md5;
use sha2::{Digest, Sha256};

use super::{Function, partial, total};
use crate::kernel::{Call, Outcome};

const OF_BYTES: &str = "text -> text; blob -> text";

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    total("md5", OF_BYTES, "The MD5 digest, in hexadecimal.", "md5('abc')", digest::<Md5>),
    total("sha256", OF_BYTES, "The SHA-256 digest, in hexadecimal.", "sha256('abc')", digest::<Sha256>),
    total("base64 to_base64", "blob -> text", "Spells in base 64.", "base64('ever'::BLOB)",
        |call| call.map(|bytes: &[u8]| Ok(BASE64_STANDARD.encode(bytes)))),
    partial("from_base64", "text -> blob", "The bytes that base 64 spells.", "from_base64('ZXZlcg==')",
        |call| call.map(|text: &str| BASE64_STANDARD.decode(text).map_err(|_| format!("'{text:.200}' is not base 64")))),
    partial("unhex from_hex", "text -> blob", "The bytes that hexadecimal spells.", "unhex('2A41')",
        |call| call.map(|text| bytes(text, 16, 2))),
    total("bin to_binary", "text -> text; bigint -> text; ubigint -> text", "Spells in binary.", "bin(10)",
        |call| match call.arg_type(0).is_integer() {
            true => call.map(|number: i64| Ok(format!("{number:b}"))),
            false => call.map(|bytes: &[u8]| Ok(bytes.iter().map(|it| format!("{it:08b}")).collect::<String>())),
        }),
    partial("unbin from_binary", "text -> blob", "The bytes that binary spells.", "unbin('1000001')",
        |call| call.map(|text| bytes(text, 2, 8))),
    partial("to_base", "bigint, int -> text; bigint, int, int -> text", "Spells in a base from 2 to 36, with a least length.",
        "to_base(42, 36, 4)", |call| {
            let (numbers, bases, lengths) = (call.arg(0), call.arg(1), call.arg_or(2, 0));
            call.each(|row| in_base(numbers.at(row), bases.at(row), lengths.at(row)))
        }),
    total("url_encode", "text -> text", "Escapes what a part of a URL cannot hold.", "url_encode('a b/é')",
        |call| call.map(|bytes: &[u8]| Ok(bytes.iter().map(|&byte| match byte.is_ascii_alphanumeric() || b"_-~.".contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        }).collect::<String>()))),
    partial("url_decode", "text -> text", "Undoes `url_encode`.", "url_decode('a%20b%2F%C3%A9')", |call| call.map(url_decode)),
    total("format_bytes formatreadablesize pg_size_pretty", "bigint -> text", "A number of bytes, in units of 1024.",
        "format_bytes(123456)", |call| call.map(|count| Ok(size(count)))),
];

fn digest<D: Digest>(call: &mut Call) -> ArrayRef {
    let digits = |byte: &u8| [byte >> 4, byte & 15].map(|digit| char::from_digit(digit.into(), 16));
    call.map(|bytes: &[u8]| {
        Ok(D::digest(bytes).iter().flat_map(digits).flatten().collect::<String>())
    })
}

/// Each `width` digits are a byte. The first byte may have fewer.
fn bytes(text: &str, radix: u32, width: usize) -> Outcome<Vec<u8>> {
    let byte = |digits: &[u8]| {
        digits
            .iter()
            .try_fold(0, |byte, &digit| Some(byte * radix + char::from(digit).to_digit(radix)?))
    };
    let bytes: Option<_> =
        text.as_bytes().rchunks(width).rev().map(|it| Some(byte(it)? as u8)).collect();
    bytes.ok_or_else(|| format!("'{text:.200}' is not in base {radix}"))
}

fn in_base(number: i64, base: i64, length: i64) -> Outcome<String> {
    if number < 0 || !(2..=36).contains(&base) || !(0..=64).contains(&length) {
        return Err(format!("cannot spell {number} in base {base} with at least {length} digits"));
    }
    let quotients =
        std::iter::successors(Some(number), |rest| Some(rest / base).filter(|rest| *rest > 0));
    let digits: Vec<char> =
        quotients.filter_map(|rest| char::from_digit((rest % base) as u32, 36)).collect();
    let digits: String = digits.iter().rev().map(char::to_ascii_uppercase).collect();
    Ok(format!("{digits:0>0$}", length as usize))
}

fn url_decode(text: &str) -> Outcome<String> {
    let mut parts = text.split('%');
    let mut decoded = Vec::from(parts.next().unwrap_or_default());
    for part in parts {
        let escape =
            part.split_at_checked(2).and_then(|(hex, rest)| Some((bytes(hex, 16, 2).ok()?, rest)));
        let (first, rest) = escape.unwrap_or((vec![b'%'], part));
        decoded.extend(first.into_iter().chain(rest.bytes()));
    }
    String::from_utf8(decoded).map_err(|_| format!("'{text:.200}' does not decode to UTF-8"))
}

fn size(count: i64) -> String {
    let (sign, bytes) = (if count < 0 { "-" } else { "" }, count.unsigned_abs());
    match (bytes.max(1).ilog2() / 10).min(5) {
        0 => format!("{count} byte{}", if bytes == 1 { "" } else { "s" }),
        power => {
            let tenths = (bytes >> (10 * (power - 1))) * 10 / 1024;
            format!(
                "{sign}{}.{} {}iB",
                tenths / 10,
                tenths % 10,
                char::from(b"KMGTP"[power as usize - 1])
            )
        }
    }
}
