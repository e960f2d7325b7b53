//! Values as text, in the formats of DuckDB's casts to `VARCHAR`.

use crate::calendar::{Civil, HOUR, MINUTE, SECOND, split};
use crate::{Interval, Type, Value};

#[doc(hidden)]
impl Value {
    /// The value as `CAST(… AS VARCHAR)` spells it, or `NULL`.
    pub fn display(&self, ty: &Type) -> String {
        match (self, ty) {
            (Self::Null, _) => "NULL".into(),
            (Self::Bool(value), _) => value.to_string(),
            (Self::List(_) | Self::Struct(_), _) => crate::nested::text::display(self, ty),
            (Self::Int(bits), Type::Uuid) => crate::uuid::display(*bits),
            (Self::Int(days), Type::Date) => date(*days as i64),
            (Self::Int(micros), Type::Time) => time(*micros as i64),
            (Self::Int(micros), Type::Timestamp | Type::TimestampTz) => {
                let (days, micros) = split(*micros as i64);
                let zone = if *ty == Type::TimestampTz { "+00" } else { "" };
                format!("{} {}{zone}", date(days), time(micros))
            }
            (Self::Int(value), &Type::Decimal(precision, scale @ 1..)) => {
                let width = usize::from(scale) + usize::from(precision > scale);
                let digits = format!("{:0width$}", value.unsigned_abs());
                let (whole, fraction) = digits.split_at(digits.len() - usize::from(scale));
                format!("{}{whole}.{fraction}", if *value < 0 { "-" } else { "" })
            }
            (Self::Int(value), _) => value.to_string(),
            (Self::Float(value), _) => float(*value, ty),
            (Self::Text(text), _) => text.to_string(),
            (Self::Blob(bytes), _) => blob(bytes),
            (Self::Interval(value), _) => interval(*value),
        }
    }
}

/// The shortest digits that read back as the same float.
fn float(value: f64, ty: &Type) -> String {
    if value.is_nan() {
        return if value.is_sign_negative() { "-nan" } else { "nan" }.into();
    }
    let text =
        if *ty == Type::Float32 { format!("{:?}", value as f32) } else { format!("{value:?}") };
    match text.split_once('e') {
        None => text,
        Some((digits, exponent)) => match exponent.strip_prefix('-') {
            Some(exponent) => format!("{digits}e-{exponent:0>2}"),
            None => format!("{digits}e+{exponent:0>2}"),
        },
    }
}

fn blob(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for &byte in bytes {
        if (b' '..=b'~').contains(&byte) && !b"\\'\"".contains(&byte) {
            text.push(byte.into());
        } else {
            text += &format!("\\x{byte:02X}");
        }
    }
    text
}

fn date(days: i64) -> String {
    let Civil { year, month, day } = Civil::of(days);
    let (year, era) = if year > 0 { (year, "") } else { (1 - year, " (BC)") };
    format!("{year:04}-{month:02}-{day:02}{era}")
}

fn time(micros: i64) -> String {
    let sign = if micros < 0 { "-" } else { "" };
    let [hours, minutes, seconds, fraction] =
        [micros / HOUR, micros / MINUTE % 60, micros / SECOND % 60, micros % SECOND].map(i64::abs);
    let text = format!("{sign}{hours:02}:{minutes:02}:{seconds:02}");
    if fraction == 0 { text } else { format!("{text}.{fraction:06}").trim_end_matches('0').into() }
}

fn interval(Interval { months, days, micros }: Interval) -> String {
    let mut parts: Vec<String> = [(months / 12, "year"), (months % 12, "month"), (days, "day")]
        .iter()
        .filter(|(count, _)| *count != 0)
        .map(|(n, unit)| format!("{n} {unit}{}", if n.unsigned_abs() == 1 { "" } else { "s" }))
        .collect();
    if micros != 0 || parts.is_empty() {
        parts.push(time(micros));
    }
    parts.join(" ")
}
