//! Values from text, as DuckDB's casts from `VARCHAR` read them. `None` is text that is not valid.

use crate::calendar::{Civil, DAY, HOUR, Length, MINUTE, Part, SECOND, join};
use crate::cast::divide_rounding;
use crate::zone::Zone;
use crate::{Interval, Type};

pub(crate) fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "1" => Some(true),
        "false" | "f" | "no" | "n" | "0" => Some(false),
        _ => None,
    }
}

/// `text` without its underscores, each of which must stand between two digits.
fn without_separators(text: &str, radix: u32) -> Option<std::borrow::Cow<'_, str>> {
    if !text.contains('_') {
        return Some(text.into());
    }
    let digit = |c: char| c.is_digit(radix);
    let between = |(at, _)| text[..at].ends_with(digit) && text[at + 1..].starts_with(digit);
    text.match_indices('_').all(between).then(|| text.replace('_', "").into())
}

pub(crate) fn float(text: &str, ty: &Type) -> Option<f64> {
    let text = without_separators(text.trim_ascii(), 10)?;
    if *ty == Type::Float32 { text.parse::<f32>().ok().map(f64::from) } else { text.parse().ok() }
}

pub(crate) fn integer(text: &str) -> Option<i128> {
    if let Ok(plain) = text.parse::<i64>() {
        return Some(plain.into());
    }
    let radix = match text.trim_ascii().as_bytes() {
        [b'0', b'x' | b'X', first, ..] if first.is_ascii_hexdigit() => 16,
        [b'0', b'b' | b'B', b'0' | b'1', ..] => 2,
        _ => return decimal(text, 0).map(|(value, _)| value),
    };
    i128::from_str_radix(&without_separators(&text.trim_ascii()[2..], radix)?, radix).ok()
}

/// A minus sign may only stand before plain zeros, even if what follows it would round to zero.
pub(crate) fn unsigned(text: &str) -> Option<i128> {
    let negated = text.trim_ascii_start().strip_prefix('-');
    integer(text).filter(|_| negated.is_none_or(|digits| digits.bytes().all(|it| it == b'0')))
}

/// A number times ten to the `scale`, rounded half away from zero, and whether that is exact.
pub(crate) fn decimal(text: &str, scale: u8) -> Option<(i128, bool)> {
    let text = without_separators(text.trim_ascii(), 10)?;
    let (number, exponent) = match text.split_once(['e', 'E']) {
        Some((number, exponent)) => (number, exponent.parse::<i16>().ok()?),
        None => (&*text, 0),
    };
    let unsigned = number.strip_prefix(['+', '-']).unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = whole.bytes().chain(fraction.bytes());
    if whole.len() + fraction.len() == 0 || !digits.clone().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let mut places = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let (mut value, mut exact) = (0_i128, true);
    for digit in digits.map(|byte| i128::from(byte - b'0')) {
        if places > 0 {
            value = value.checked_mul(10)?.checked_add(digit)?;
        } else {
            value = value.checked_add((places == 0 && digit >= 5).into())?;
            exact &= digit == 0;
        }
        places -= 1;
    }
    if places > 0 && value != 0 {
        value = value.checked_mul(10_i128.checked_pow(places as u32)?)?;
    }
    Some((if number.starts_with('-') { -value } else { value }, exact))
}

pub(crate) fn blob(text: &str) -> Option<Vec<u8>> {
    let (mut rest, mut bytes) = (text.as_bytes(), Vec::with_capacity(text.len()));
    let hex = |digit: &u8| char::from(*digit).to_digit(16).map(|digit| digit as u8);
    loop {
        let (byte, after) = match rest {
            [] => return Some(bytes),
            [b'\\', b'x', high, low, after @ ..] => (hex(high)? << 4 | hex(low)?, after),
            [b'\\' | 128.., ..] => return None,
            [byte, after @ ..] => (*byte, after),
        };
        bytes.push(byte);
        rest = after;
    }
}

/// Text that is being read from the left.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    /// Passes `word`, in any case, if it is next.
    pub fn eat(&mut self, word: &str) -> bool {
        let found =
            self.0.get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word.as_bytes()));
        self.0 = &self.0[if found { word.len() } else { 0 }..];
        found
    }

    pub fn run(&mut self, most: usize, belongs: fn(&u8) -> bool) -> &'a [u8] {
        let length = self.0.iter().take(most).take_while(|byte| belongs(byte)).count();
        let run;
        (run, self.0) = self.0.split_at(length);
        run
    }

    pub fn skip_spaces(&mut self) {
        self.0 = self.0.trim_ascii_start();
    }

    /// A number of `least` to `most` digits, `most` being under 19.
    pub fn number(&mut self, least: usize, most: usize) -> Option<i64> {
        let digits = self.run(most, u8::is_ascii_digit);
        (digits.len() >= least).then(|| digits.iter().fold(0, |n, d| n * 10 + i64::from(d - b'0')))
    }

    /// The digits after a decimal point, in millionths, and whether no more were cut off.
    pub fn millionths(&mut self) -> (i64, bool) {
        let digits = self.run(usize::MAX, u8::is_ascii_digit);
        let digit = |place| digits.get(place).map_or(0, |digit: &u8| i64::from(digit - b'0'));
        (
            (0..6).fold(0, |n, place| n * 10 + digit(place)),
            digits.iter().skip(6).all(|d| *d == b'0'),
        )
    }

    /// An offset from UTC such as `+02` or `-05:30`, in microseconds.
    pub fn offset(&mut self) -> Option<i64> {
        let sign = if self.eat("-") { -1 } else { self.eat("+").then_some(1)? };
        let mut offset = self.number(2, 2)? * HOUR;
        for unit in [MINUTE, SECOND] {
            if self.eat(":") || self.0.first().is_some_and(u8::is_ascii_digit) {
                offset += self.number(2, 2)? * unit;
            }
        }
        Some(sign * offset)
    }

    fn date(&mut self) -> Option<i64> {
        if self.eat("epoch") {
            return Some(0);
        }
        let negative = self.eat("-");
        let year = self.number(1, 7)?;
        let separator = ["-", "/", "\\", " "].into_iter().find(|separator| self.eat(separator))?;
        let month = self.number(1, 2)?;
        let day = self.eat(separator).then(|| self.number(1, 2))??;
        let year = match (negative, self.eat(" (BC)")) {
            (false, false) => year,
            (true, false) => -year,
            (false, true) if year > 0 => 1 - year,
            _ => return None,
        };
        Civil { year, month, day }.checked_days()
    }

    /// `hours:minutes[:seconds[.fraction]]` in microseconds, and whether that is exact.
    fn clock(&mut self) -> Option<(i64, bool)> {
        let hours = self.number(1, 9)?;
        let minutes = self.eat(":").then(|| self.number(1, 2))??;
        let seconds = if self.eat(":") { self.number(1, 2)? } else { 0 };
        let (fraction, exact) = if self.eat(".") { self.millionths() } else { (0, true) };
        let micros = hours * HOUR + minutes * MINUTE + seconds * SECOND + fraction;
        (minutes < 60 && seconds < 60).then_some((micros, exact))
    }

    /// A time of day and its zone, which end the text.
    fn time(mut self, days: i64) -> Option<Moment> {
        let (micros, exact) = self.clock().filter(|(micros, _)| *micros <= DAY)?;
        self.skip_spaces();
        let named = str::from_utf8(self.0)
            .ok()
            .filter(|rest| rest.len() > 1 && !rest.starts_with(['+', '-']));
        if let Some(zone) = named.and_then(Zone::named) {
            let offset = zone.offset_of_local(join(days, micros).try_into().ok()?);
            return Some(Moment { days, micros, offset, exact });
        }
        let utc = self.0.is_empty() || self.eat("z") || self.eat("utc") || self.eat("gmt");
        let offset = if utc { 0 } else { self.offset()? };
        self.0.is_empty().then_some(Moment { days, micros, offset, exact })
    }
}

/// A date and a time of day, as they were written.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub days: i64,
    pub micros: i64,
    /// The written offset from UTC, in microseconds.
    pub offset: i64,
    /// Whether no digit finer than a microsecond was dropped.
    pub exact: bool,
}

impl Moment {
    /// The value of a date, time or timestamp type. Only an instant heeds the offset.
    pub fn value(self, ty: &Type) -> i128 {
        match ty {
            Type::Date => self.days.into(),
            Type::Time => self.micros.into(),
            Type::TimestampTz => join(self.days, self.micros - self.offset),
            _ => join(self.days, self.micros),
        }
    }
}

/// A date with an optional time, or for `TIME` also a time alone.
pub(crate) fn moment(text: &str, ty: &Type) -> Option<Moment> {
    let mut cursor = Cursor(text.trim_ascii().as_bytes());
    if let Some(time) = (*ty == Type::Time).then(|| cursor.time(0)).flatten() {
        return Some(time);
    }
    let days = cursor.date()?;
    if cursor.0.is_empty() {
        return Some(Moment { days, micros: 0, offset: 0, exact: true });
    }
    (cursor.eat("t") || cursor.eat(" ")).then_some(())?;
    cursor.skip_spaces();
    let moment = cursor.time(days)?;
    Some(if *ty == Type::Time { Moment { micros: moment.micros % DAY, ..moment } } else { moment })
}

/// Counts with units, such as `1 year 2.5 days`, then optionally a clock time or `ago`.
pub(crate) fn interval(text: &str) -> Option<Interval> {
    const MILLION: i128 = 1_000_000;
    let mut cursor = Cursor(text.trim_ascii().as_bytes());
    cursor.eat("@");
    let (mut months, mut days, mut micros) = (0_i128, 0_i128, 0_i128);
    for nth in 0.. {
        cursor.skip_spaces();
        if nth > 0 && cursor.eat("ago") {
            (months, days, micros) = (-months, -days, -micros);
            cursor.0.is_empty().then_some(())?;
        }
        if nth > 0 && cursor.0.is_empty() {
            break;
        }
        let sign = if cursor.eat("-") { -1 } else { 1 };
        let mut ahead = cursor;
        if let Some((clock, _)) = ahead.clock() {
            micros += ahead.0.is_empty().then_some(sign * i128::from(clock))?;
            break;
        }
        let whole = i128::from(cursor.number(1, 18)?);
        let fraction = if cursor.eat(".") { cursor.millionths().0 } else { 0 };
        let millionths = sign * (whole * MILLION + i128::from(fraction));
        cursor.skip_spaces();
        let part = match cursor.run(usize::MAX, u8::is_ascii_alphabetic) {
            [] if nth == 0 && cursor.0.is_empty() => Part::Second,
            name => Part::named(str::from_utf8(name).ok()?)?,
        };
        match part.length()? {
            Length::Months(unit) => {
                let count = millionths * i128::from(unit);
                months += if unit < 12 { count / MILLION } else { divide_rounding(count, MILLION) };
                let carried = if unit < 12 { count % MILLION * 30 } else { 0 };
                days += carried / MILLION;
                micros += if unit == 1 { carried % MILLION * i128::from(DAY) / MILLION } else { 0 };
            }
            Length::Days(unit) => {
                let count = millionths * i128::from(unit);
                days += count / MILLION;
                micros += count % MILLION * i128::from(DAY) / MILLION;
            }
            Length::Micros(unit) => micros += millionths * i128::from(unit) / MILLION,
        }
    }
    let (months, days) = (months.try_into().ok()?, days.try_into().ok()?);
    Some(Interval { months, days, micros: micros.try_into().ok()? })
}
