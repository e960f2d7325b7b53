//! Templates in the styles of C's `printf` and of Python's `str.format`.

use arrow_array::ArrayRef;

use super::{Function, partial};
use crate::kernel::{Call, Outcome};
use crate::parse::Cursor;
use crate::{Expr, Operand, Result, Type, Value};

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    partial("printf", "text, any, ... -> text", "Fills in a template with `%s`, `%d`, `%.2f` and the like.",
        "printf('%-5s|%05.1f|%,d', 'ab', 2.25, 1234567)", |call| fill(call, '%', percent)).bound_by(bind),
    partial("format", "text, any, ... -> text", "Fills in a template with `{}`, `{0}`, `{:>8.2f}` and the like.",
        "format('{} is {:,.2f}', 'total', 1234.5)", |call| fill(call, '{', braces)).bound_by(bind),
];

/// Where a value goes in a template, and how it is to look.
#[derive(Default)]
struct Slot {
    argument: Option<usize>,
    fill: Option<char>,
    /// `<`, `>` or `^`, or `=` for filling between the sign and the digits.
    align: Option<char>,
    plus: Option<char>,
    prefixed: bool,
    width: usize,
    grouping: Option<char>,
    precision: Option<usize>,
    kind: Option<char>,
    /// Whether it is C's, which shows a negative number in two's complement unless it is decimal.
    is_c: bool,
}

fn bind(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    let types = args.iter().map(|arg| match arg.ty() {
        ty if ty.is_integer() || matches!(ty, Type::Bool | &Type::HUGEINT) => ty.clone(),
        ty if ty.is_numeric() => Type::Float64,
        _ => Type::Text,
    });
    let types: Vec<Type> = types.collect();
    if types.first() == Some(&Type::Text) {
        function.bound(args, &types, Type::Text)
    } else {
        Ok(None)
    }
}

fn fill(call: &mut Call, opener: char, read: fn(&mut &str) -> Option<Slot>) -> ArrayRef {
    call.map_values(|args| {
        let template = args[0].text().unwrap_or_default();
        let invalid = || format!("the template '{template:.200}' is not valid, or not supported");
        let (mut rest, mut text, mut in_turn) = (template, String::new(), 0..);
        while let Some(character) = take(&mut rest, |_| true) {
            let is_special = character == opener || (opener, character) == ('{', '}');
            if !is_special || take(&mut rest, |next| next == character).is_some() {
                text.push(character);
                continue;
            }
            let slot = read(&mut rest).filter(|_| character == opener).ok_or_else(invalid)?;
            let value =
                slot.argument.or_else(|| in_turn.next()).and_then(|index| args.get(index + 1));
            text += &slot.show(value.ok_or("the template needs more arguments")?)?;
        }
        Ok(text)
    })
}

/// Passes the next character, if it is wanted.
fn take(rest: &mut &str, wanted: impl Fn(char) -> bool) -> Option<char> {
    let next = rest.chars().next().filter(|&next| wanted(next))?;
    *rest = &rest[next.len_utf8()..];
    Some(next)
}

fn one_of(rest: &mut &str, characters: &str) -> Option<char> {
    take(rest, |next| characters.contains(next))
}

/// Up to four digits, which bounds the length of a result.
fn number(rest: &mut &str) -> Option<usize> {
    let mut cursor = Cursor(rest.as_bytes());
    let number = cursor.number(1, 4)?;
    *rest = &rest[rest.len() - cursor.0.len()..];
    Some(number as usize)
}

/// `[position$][flags][width][.precision]kind`
fn percent(rest: &mut &str) -> Option<Slot> {
    let (mut slot, mut ahead) = (Slot { align: Some('>'), is_c: true, ..Slot::default() }, *rest);
    if let Some(position) = number(&mut ahead).filter(|_| one_of(&mut ahead, "$").is_some()) {
        (slot.argument, *rest) = (Some(position.checked_sub(1)?), ahead);
    }
    while let Some(flag) = one_of(rest, "-+ 0#,_'") {
        match flag {
            '-' => (slot.fill, slot.align) = (None, Some('<')),
            '0' if slot.align == Some('<') => {}
            '0' => (slot.fill, slot.align) = (Some('0'), Some('=')),
            '+' | ' ' => slot.plus = slot.plus.max(Some(flag)),
            '#' => slot.prefixed = true,
            _ => slot.grouping = Some(flag),
        }
    }
    slot.width = number(rest).unwrap_or(0);
    if one_of(rest, ".").is_some() {
        slot.precision = Some(number(rest)?);
    }
    *rest = rest.trim_start_matches('l');
    slot.kind = Some(one_of(rest, "i").map(|_| 'd').or_else(|| one_of(rest, "dxXobcfFeEgGs"))?);
    Some(slot)
}

/// `[index][:[[fill]align][sign][#][0][width][grouping][.precision][kind]]}`
fn braces(rest: &mut &str) -> Option<Slot> {
    let mut slot = Slot { argument: number(rest), ..Slot::default() };
    if one_of(rest, ":").is_some() {
        if rest.chars().nth(1).is_some_and(|second| "<>^".contains(second)) {
            slot.fill = take(rest, |fill| fill != '}');
        }
        (slot.align, slot.plus) = (one_of(rest, "<>^"), one_of(rest, "+ "));
        slot.prefixed = one_of(rest, "#").is_some();
        if one_of(rest, "0").is_some() {
            (slot.fill, slot.align) = (Some('0'), Some('='));
        }
        (slot.width, slot.grouping) = (number(rest).unwrap_or(0), one_of(rest, ",_'"));
        if one_of(rest, ".").is_some() {
            slot.precision = Some(number(rest)?);
        }
        slot.kind = one_of(rest, "dxXobcfFeEgGs");
    }
    one_of(rest, "}").map(|_| slot)
}

impl Slot {
    fn show(&self, value: &Value) -> Outcome<String> {
        let spelled = match (value, self.kind) {
            (Value::Bool(value), None | Some('s')) => {
                return self.show(&Value::Text(value.to_string().into()));
            }
            (Value::Bool(value), _) => self.integer((*value).into()),
            (Value::Int(value), _) => self.integer(*value),
            (Value::Float(value), _) => self.float(*value),
            (Value::Text(text), None | Some('s')) => {
                let text = text.chars().take(self.precision.unwrap_or(usize::MAX)).collect();
                return Ok(self.padded("", text, '<'));
            }
            _ => None,
        };
        let (prefix, digits) = spelled.ok_or("a value does not suit its place in the template")?;
        let is_word = matches!(value, Value::Float(value) if !value.is_finite());
        Ok(self.padded(&prefix, digits, if is_word { '<' } else { '>' }))
    }

    fn sign(&self, negative: bool) -> String {
        if negative { Some('-') } else { self.plus }.into_iter().collect()
    }

    fn integer(&self, value: i128) -> Option<(String, String)> {
        let kind = self.kind.unwrap_or('d');
        let value =
            if self.is_c && kind != 'd' && value < 0 { (value as u64).into() } else { value };
        let (size, least) = (value.unsigned_abs(), self.precision.unwrap_or(0));
        let (prefix, digits) = match kind {
            _ if self.precision.is_some() && !self.is_c => return None,
            'd' => ("", self.grouped(&format!("{size:0least$}"))),
            'x' => ("0x", format!("{size:0least$x}")),
            'X' => ("0X", format!("{size:0least$X}")),
            'o' => ("0", format!("{size:0least$o}")),
            'b' => ("0b", format!("{size:0least$b}")),
            'c' => ("", char::from(u8::try_from(value).ok().filter(u8::is_ascii)?).to_string()),
            _ => return None,
        };
        Some((self.sign(value < 0) + if self.prefixed { prefix } else { "" }, digits))
    }

    fn float(&self, value: f64) -> Option<(String, String)> {
        let (size, places) = (value.abs(), self.precision.unwrap_or(6));
        let digits = match self.kind.map(|kind| kind.to_ascii_lowercase()) {
            Some('d' | 'x' | 'o' | 'b' | 'c' | 's') => return None,
            kind if !size.is_finite() || (kind, self.precision) == (None, None) => {
                Value::Float(size).display(&Type::Float64)
            }
            // What DuckDB gives for these, such as `12..`, is not worth repeating.
            kind if places == 0 && (kind.is_none() || kind == Some('f') && self.prefixed) => {
                return None;
            }
            Some('f') => format!("{size:.places$}"),
            Some('e') => {
                scientific(size, places).map(|(digits, power)| digits + &exponent(power))?
            }
            kind => general(size, places.max(1), self.prefixed || kind.is_none())?,
        };
        let capitals = self.kind.is_some_and(|kind| kind.is_ascii_uppercase());
        let digits = if capitals { digits.to_ascii_uppercase() } else { digits };
        Some((self.sign(value.is_sign_negative()), self.grouped(&digits)))
    }

    /// Separates the thousands of the leading digits.
    fn grouped(&self, number: &str) -> String {
        let whole = number.find(|digit: char| !digit.is_ascii_digit()).unwrap_or(number.len());
        let starts_group = |at: usize| at > 0 && at < whole && (whole - at).is_multiple_of(3);
        let spelled = number
            .char_indices()
            .map(|(at, digit)| [self.grouping.filter(|_| starts_group(at)), Some(digit)]);
        spelled.flatten().flatten().collect()
    }

    fn padded(&self, prefix: &str, body: String, usual: char) -> String {
        let missing = self.width.saturating_sub(prefix.len() + body.chars().count());
        let fill = |count: usize| self.fill.unwrap_or(' ').to_string().repeat(count);
        match self.align.unwrap_or(usual) {
            '<' => format!("{prefix}{body}{}", fill(missing)),
            '^' => format!("{}{prefix}{body}{}", fill(missing / 2), fill(missing - missing / 2)),
            '=' => format!("{prefix}{}{body}", fill(missing)),
            _ => format!("{}{prefix}{body}", fill(missing)),
        }
    }
}

/// So many `significant` digits, with an exponent only if the value is very large or very small.
fn general(value: f64, significant: usize, keeps_zeros: bool) -> Option<String> {
    let trimmed = |digits: String| match digits.contains('.') {
        true => digits.trim_end_matches('0').trim_end_matches('.').into(),
        false => digits,
    };
    let (digits, power) = scientific(value, significant - 1)?;
    if !(-4..significant as i32).contains(&power) {
        return Some(if keeps_zeros { digits } else { trimmed(digits) } + &exponent(power));
    }
    let places = (significant as i32 - 1 - power) as usize;
    let digits = format!("{value:.places$}");
    // DuckDB keeps no zeros at the end of a fraction below one.
    Some(match keeps_zeros && power >= 0 {
        true if places == 0 => digits + ".0",
        true => digits,
        false => trimmed(digits),
    })
}

fn scientific(value: f64, places: usize) -> Option<(String, i32)> {
    let text = format!("{value:.places$e}");
    let (digits, power) = text.split_once('e')?;
    Some((digits.into(), power.parse().ok()?))
}

fn exponent(power: i32) -> String {
    format!("e{power:+03}")
}
