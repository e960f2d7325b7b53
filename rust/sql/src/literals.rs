//! Literals, parameters and type names, typed as DuckDB types them.

use std::collections::HashMap;

use everview_expr::{Error, ErrorKind, Expr, Operand, Result, Type, Value, build};
use sqlparser::ast::{self, UnaryOperator};

use crate::Parameters;
use crate::binder::Binder;
use crate::syntax::{key, refuse, unparenthesized, unsupported};
use crate::tokens::Placeholders;

const MAX_DIGITS: usize = 38;

/// The value of each placeholder. Every placeholder needs one, and every value must be used.
pub(crate) fn parameter_values(
    placeholders: &Placeholders,
    parameters: &Parameters,
) -> Result<HashMap<String, (Value, Type)>> {
    let given: Vec<_> = match parameters {
        Parameters::None => Vec::new(),
        Parameters::Positional(values) => {
            (1..).map(|n: usize| n.to_string()).zip(values.clone()).collect()
        }
        Parameters::Named(values) => {
            values.iter().map(|(name, value)| (key(name), value.clone())).collect()
        }
    };
    for (name, (value, ty)) in &given {
        value.require_of(ty).map_err(|error| error.context(format!("parameter ${name}")))?;
    }
    let surplus = given.iter().find(|(name, _)| !placeholders.contains_key(name));
    let surplus = surplus
        .map(|(name, _)| Error::plan(format!("parameter ${name} was given but is not used")));
    let values = HashMap::from_iter(given);
    if let Some((name, at)) = placeholders.iter().find(|(name, _)| !values.contains_key(*name)) {
        return Err(missing_parameter(name).at(*at));
    }
    surplus.map_or(Ok(values), Err)
}

fn missing_parameter(name: &str) -> Error {
    Error::plan(format!("no value was given for parameter ${name}"))
}

pub(crate) fn literal(value: Value, ty: Type) -> Operand {
    Operand { expr: Expr::literal(value, ty), literal: true }
}

pub(crate) fn text(text: &str) -> Operand {
    literal(Value::Text(text.into()), Type::Text)
}

pub(crate) fn data_type(name: &ast::DataType) -> Result<Type> {
    Type::parse(&name.to_string())
}

/// The digits of a number under any minus signs, and whether it is negative.
pub(crate) fn signed_number(mut expr: &ast::Expr) -> Option<(&str, bool)> {
    let mut negative = false;
    loop {
        match unparenthesized(expr) {
            ast::Expr::UnaryOp { op: UnaryOperator::Minus, expr: inner } => {
                (expr, negative) = (inner, !negative)
            }
            ast::Expr::Value(ast::ValueWithSpan {
                value: ast::Value::Number(digits, false),
                ..
            }) => {
                return Some((digits, negative));
            }
            _ => return None,
        }
    }
}

pub(crate) fn number(written: &str, negative: bool) -> Result<Operand> {
    let malformed = || Error::new(ErrorKind::Parse, format!("malformed number {written}"));
    let text = written.replace('_', "");
    let digits = text.replace('.', "");
    let scale = text.split_once('.').map(|(_, fraction)| fraction.len());
    if text.contains(['e', 'E']) || (scale.is_some() && digits.len() > MAX_DIGITS) {
        let value: f64 = text.parse().map_err(|_| malformed())?;
        return Ok(literal(Value::Float(if negative { -value } else { value }), Type::Float64));
    }
    refuse(&[(
        digits.trim_start_matches('0').len() > MAX_DIGITS,
        "an integer of more than 38 digits",
    )])?;
    let magnitude: i128 = digits.parse().map_err(|_| malformed())?;
    let value = if negative { -magnitude } else { magnitude };
    let ty = match scale {
        Some(scale) => Type::Decimal(digits.len() as u8, scale as u8),
        None if i32::try_from(magnitude).is_ok() => Type::Int32,
        None if i64::try_from(value).is_ok() => Type::Int64,
        None => Type::Decimal(MAX_DIGITS as u8, 0),
    };
    Ok(literal(Value::Int(value), ty))
}

/// The contents of a string in any kind of quotes.
pub(crate) fn string(value: &ast::Value) -> Option<&str> {
    match value {
        ast::Value::SingleQuotedString(text) => Some(text),
        ast::Value::DollarQuotedString(quoted) => Some(&quoted.value),
        _ => None,
    }
}

/// The function that makes an interval of `unit`s, and the type that it counts them in.
pub(crate) fn interval_function(unit: &ast::DateTimeField) -> Result<(&'static str, Type)> {
    Ok(match key(&unit.to_string()).trim_end_matches('s') {
        "millennium" | "millenium" => ("to_millennia", Type::Int32),
        "century" => ("to_centuries", Type::Int32),
        "decade" => ("to_decades", Type::Int32),
        "year" => ("to_years", Type::Int32),
        "quarter" => ("to_quarters", Type::Int32),
        "month" => ("to_months", Type::Int32),
        "week" => ("to_weeks", Type::Int32),
        "day" => ("to_days", Type::Int32),
        "hour" => ("to_hours", Type::Int64),
        "minute" => ("to_minutes", Type::Int64),
        "second" => ("to_seconds", Type::Float64),
        "millisecond" => ("to_milliseconds", Type::Float64),
        "microsecond" => ("to_microseconds", Type::Int64),
        _ => return Err(Error::unsupported(format!("the interval unit {unit}"))),
    })
}

impl Binder<'_> {
    pub fn value(&self, value: &ast::ValueWithSpan) -> Result<Operand> {
        match &value.value {
            ast::Value::Number(digits, false) => number(digits, false),
            ast::Value::Boolean(value) => Ok(Expr::boolean(*value).into()),
            ast::Value::Null => Ok(literal(Value::Null, Type::Null)),
            ast::Value::HexStringLiteral(digits) => {
                let byte = |at| u8::from_str_radix(digits.get(at..at + 2)?, 16).ok();
                let bytes = (0..digits.len()).step_by(2).map(byte).collect::<Option<_>>();
                let bytes = bytes.ok_or_else(|| {
                    Error::new(ErrorKind::Parse, format!("malformed blob {value}"))
                })?;
                Ok(Expr::literal(Value::Blob(bytes), Type::Blob).into())
            }
            ast::Value::Placeholder(name) if name.starts_with('$') => {
                if let Some(slot) = self.parameter_slots.get(&name[1..]) {
                    return Ok(Operand { expr: slot.clone(), literal: true });
                }
                let (value, ty) =
                    self.parameters.get(&name[1..]).ok_or_else(|| missing_parameter(&name[1..]))?;
                Ok(literal(value.clone(), ty.clone()))
            }
            other => string(other).map(text).ok_or_else(|| unsupported("literal", value)),
        }
    }

    pub fn interval(&mut self, interval: &ast::Interval) -> Result<Expr> {
        let ast::Interval {
            value,
            leading_field,
            leading_precision,
            last_field,
            fractional_seconds_precision,
        } = interval;
        refuse(&[
            (last_field.is_some(), "INTERVAL with a range of units"),
            (
                leading_precision.or(*fractional_seconds_precision).is_some(),
                "INTERVAL with a precision",
            ),
        ])?;
        let value = self.expr(value)?.expr;
        let Some(unit) = leading_field else { return build::cast(value, &Type::Interval) };
        let (function, ty) = interval_function(unit)?;
        let mut count = build::cast(value, &Type::Float64)?;
        if ty.is_integer() {
            count = build::cast(build::call("trunc", vec![count.into()])?, &ty)?;
        }
        build::call(function, vec![count.into()])
    }
}
