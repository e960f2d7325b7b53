//! Writing and reading timestamps by a format of `%` specifiers, with English names.

use std::fmt::Write;

use arrow_array::ArrayRef;

use super::date_parts::{moments, part_of};
use super::{Function, fixed, partial, total};
use crate::calendar::{Civil, HOUR, MINUTE, Part, SECOND, join};
use crate::kernel::{Call, Outcome};
use crate::parse::Cursor;
use crate::{Error, Expr, Op, Operand, Result, Type, Value};

const NAME_OF: &str = "date -> text; timestamp -> text; timestamptz -> text";

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    total("strftime",
        "timestamp, text -> text; date, text -> text; timestamptz, text -> text; \
         text, timestamp -> text; text, date -> text",
        "Writes a date or timestamp in a format.", "strftime(DATE '2024-03-05', '%a %-d %B %Y')", strftime)
        .bound_by(|function, args| bind(function, args, false)),
    partial("strptime", "text, text -> timestamp",
        "Reads a timestamp in a format. With `%z` the result has a time zone.",
        "strptime('05/03/2024 14:30', '%d/%m/%Y %H:%M')", strptime)
        .bound_by(|function, args| bind(function, args, true)),
    total("try_strptime", "text, text -> timestamp", "Reads a timestamp in a format, or gives NULL.",
        "try_strptime('soon', '%Y')", |call| {
            let format = format_of(call);
            call.map(|text| Ok(read(text, format)))
        }).bound_by(|function, args| bind(function, args, true)),
    total("dayname", NAME_OF, "The name of the day of the week.", "dayname(DATE '2024-03-15')", |call| {
        let moment = moments(call, 0);
        call.each(|row| Ok(DAYS[part_of(Part::DayOfWeek, moment(row)) as usize]))
    }),
    total("monthname", NAME_OF, "The name of the month.", "monthname(DATE '2024-03-15')", |call| {
        let moment = moments(call, 0);
        call.each(|row| Ok(MONTHS[part_of(Part::Month, moment(row)) as usize - 1]))
    }),
];

const DAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "January", "February", "March", "April", "May", "June", "July", "August", "September",
    "October", "November", "December",
];

#[derive(PartialEq)]
enum Item {
    Literal(char),
    Field { letter: char, padded: bool },
}

fn compile(format: &str, reading: bool) -> Outcome<Vec<Item>> {
    let (mut items, mut characters) = (Vec::new(), format.chars().peekable());
    while let Some(character) = characters.next() {
        if character != '%' {
            items.push(Item::Literal(character));
            continue;
        }
        let padded = characters.next_if_eq(&'-').is_none();
        match characters.next().ok_or("a format must not end with %")? {
            '%' => items.push(Item::Literal('%')),
            'c' => items.extend(compile("%Y-%m-%d %H:%M:%S", reading)?),
            'x' | 'F' => items.extend(compile("%Y-%m-%d", reading)?),
            'X' | 'T' => items.extend(compile("%H:%M:%S", reading)?),
            letter
                if "aAbBhdmyYHIpMSfgnzj".contains(letter)
                    || (!reading && "wuUWVGZ".contains(letter)) =>
            {
                items.push(Item::Field { letter, padded });
            }
            letter => return Err(format!("the format specifier %{letter} is not supported")),
        }
    }
    Ok(items)
}

/// Puts the format second, as a literal that is known to be valid.
fn bind(function: &'static Function, args: &[Operand], reading: bool) -> Result<Option<Expr>> {
    let expr = function.bind_by_signature(args)?;
    let (mut args, mut ty) = (expr.args().to_vec(), expr.ty().clone());
    if *args[1].ty() != Type::Text {
        args.swap(0, 1);
    }
    let format = fixed(function, "format", &args[1])?;
    if let Value::Text(format) = &format {
        let items = compile(format, reading).map_err(Error::plan)?;
        if reading && items.iter().any(|item| matches!(item, Item::Field { letter: 'z', .. })) {
            ty = Type::TimestampTz;
        }
    }
    args[1] = Expr::literal(format, Type::Text);
    Ok(Some(Expr::new(Op::Call(function), args, ty)))
}

fn format_of<'a>(call: &Call<'a>) -> &'a [Item] {
    call.expr.prepared(|| compile(call.arg(1).at(0), false).unwrap_or_default()).as_slice()
}

fn strftime(call: &mut Call) -> ArrayRef {
    let (format, moment) = (format_of(call), moments(call, 0));
    let zone = if *call.arg_type(0) == Type::TimestampTz { "UTC" } else { "" };
    call.each(|row| {
        let mut text = String::new();
        for item in format {
            match *item {
                Item::Literal(character) => text.push(character),
                Item::Field { letter: 'Z', .. } => text += zone,
                Item::Field { letter, padded } => {
                    write_field(&mut text, letter, padded, moment(row))
                }
            }
        }
        Ok(text)
    })
}

fn write_field(text: &mut String, letter: char, padded: bool, moment: (i64, i64)) {
    let part = |part| part_of(part, moment);
    let weeks_since = |weekday: i64| (part(Part::DayOfYear) + 6 - weekday) / 7;
    let (number, width) = match letter {
        'a' => return *text += &DAYS[part(Part::DayOfWeek) as usize][..3],
        'A' => return *text += DAYS[part(Part::DayOfWeek) as usize],
        'b' | 'h' => return *text += &MONTHS[part(Part::Month) as usize - 1][..3],
        'B' => return *text += MONTHS[part(Part::Month) as usize - 1],
        'p' => return *text += if part(Part::Hour) < 12 { "AM" } else { "PM" },
        'z' => return *text += "+00",
        'w' => (part(Part::DayOfWeek), 1),
        'u' => (part(Part::IsoDayOfWeek), 1),
        'd' => (part(Part::Day), 2),
        'm' => (part(Part::Month), 2),
        'y' => (part(Part::Year).abs() % 100, 2),
        'Y' => (part(Part::Year), 4),
        'G' => (part(Part::IsoYear), 4),
        'H' => (part(Part::Hour), 2),
        'I' => ((part(Part::Hour) + 11) % 12 + 1, 2),
        'M' => (part(Part::Minute), 2),
        'S' => (part(Part::Second), 2),
        'g' => (moment.1 % SECOND / 1000, 3),
        'f' => (moment.1 % SECOND, 6),
        'n' => (moment.1 % SECOND * 1000, 9),
        'j' => (part(Part::DayOfYear), 3),
        'U' => (weeks_since(part(Part::DayOfWeek)), 2),
        'W' => (weeks_since(part(Part::IsoDayOfWeek) - 1), 2),
        _ => (part(Part::Week), 2),
    };
    let width = if padded && number >= 0 { width } else { 0 };
    _ = write!(text, "{number:0width$}");
}

fn strptime(call: &mut Call) -> ArrayRef {
    let format = format_of(call);
    call.map2(|text: &str, source: &str| {
        read(text, format)
            .ok_or_else(|| format!("cannot read '{text:.200}' in the format '{source:.200}'"))
    })
}

fn read(text: &str, format: &[Item]) -> Option<i128> {
    let mut cursor = Cursor(text.trim_ascii().as_bytes());
    let mut date = Civil { year: 1900, month: 1, day: 1 };
    let (mut hour, mut micros, mut afternoon, mut day_of_year) = (0, 0, None, None);
    for item in format {
        let letter = match *item {
            Item::Field { letter, .. } => letter,
            Item::Literal(space) if space.is_ascii_whitespace() => {
                cursor.skip_spaces();
                continue;
            }
            Item::Literal(character) => {
                cursor.0 = cursor.0.strip_prefix(character.encode_utf8(&mut [0; 4]).as_bytes())?;
                continue;
            }
        };
        let mut number =
            |digits, least, most| cursor.number(1, digits).filter(|n| (least..=most).contains(n));
        match letter {
            'Y' => date.year = number(4, 0, 9999)?,
            'y' => date.year = (number(2, 0, 99)? + 31) % 100 + 1969,
            'm' => date.month = number(2, 1, 12)?,
            'd' => date.day = number(2, 1, 31)?,
            'j' => day_of_year = Some(number(3, 1, 366)?),
            'H' => hour = number(2, 0, 23)?,
            'I' => hour = number(2, 1, 12)?,
            'M' => micros += number(2, 0, 59)? * MINUTE,
            'S' => micros += number(2, 0, 59)? * SECOND,
            'f' | 'g' | 'n' => {
                let most = if letter == 'g' {
                    3
                } else if letter == 'f' {
                    6
                } else {
                    9
                };
                let digits =
                    Some(cursor.run(most, u8::is_ascii_digit)).filter(|it| !it.is_empty())?;
                micros += Cursor(digits).millionths().0;
            }
            'z' => micros -= if cursor.eat("z") { 0 } else { cursor.offset()? },
            'p' => afternoon = Some(["am", "pm"].iter().position(|half| cursor.eat(half))? as i64),
            'a' => _ = DAYS.iter().position(|name| cursor.eat(&name[..3]))?,
            'A' => _ = DAYS.iter().position(|name| cursor.eat(name))?,
            'B' => date.month = MONTHS.iter().position(|name| cursor.eat(name))? as i64 + 1,
            _ => date.month = MONTHS.iter().position(|name| cursor.eat(&name[..3]))? as i64 + 1,
        }
    }
    if let Some(afternoon) = afternoon {
        hour = (hour <= 12).then_some(hour % 12 + 12 * afternoon)?;
    }
    let days = match day_of_year {
        Some(day) => {
            let days = Civil { month: 1, day: 1, ..date }.days() + day - 1;
            (days <= Civil { month: 12, day: 31, ..date }.days()).then_some(days)?
        }
        None => date.checked_days()?,
    };
    cursor.0.is_empty().then(|| join(days, hour * HOUR + micros))
}
