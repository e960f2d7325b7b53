//! DuckDB's rules for which type operands are brought to, and which casts are implicit.

use crate::cast::widens;
use crate::types::MAX_PRECISION;
use crate::{Error, Expr, Result, Type, Value};

/// An expression on its way into an operator or function.
#[derive(Clone, Debug)]
pub struct Operand {
    /// The expression.
    pub expr: Expr,
    /// Whether it is an untyped literal or parameter. Such an integer takes any integer type that
    /// holds it, and such text takes any type at all.
    pub literal: bool,
}

impl From<Expr> for Operand {
    fn from(expr: Expr) -> Self {
        Self { expr, literal: false }
    }
}

impl Operand {
    /// The expression's own type.
    pub fn ty(&self) -> &Type {
        self.expr.ty()
    }

    /// Whether it takes any type that is asked of it.
    pub(crate) fn is_untyped(&self) -> bool {
        *self.ty() == Type::Null || (self.literal && *self.ty() == Type::Text)
    }

    fn integer_literal(&self) -> Option<i128> {
        match self.expr.as_literal() {
            Some(Value::Int(value)) if self.literal && self.ty().is_integer() => Some(*value),
            _ => None,
        }
    }

    /// Whether it is an integer literal that the integer type `ty` holds.
    fn fits(&self, ty: &Type) -> bool {
        let fits = |(value, (least, greatest))| (least..=greatest).contains(&value);
        ty.is_integer() && self.integer_literal().zip(ty.range()).is_some_and(fits)
    }

    /// How reluctantly it is cast to `to` without being asked, if it is at all.
    pub(crate) fn cast_cost(&self, to: &Type) -> Option<u32> {
        use Type::*;
        let implicit = match (self.ty(), to) {
            (from, _) if from == to => return Some(0),
            _ if self.is_untyped() => return Some(20),
            _ if self.fits(to) => true,
            (Json, Text) | (Text, Json) => true,
            (List(from), List(to)) => {
                return Self::from(Expr::null(Type::clone(from))).cast_cost(to);
            }
            (Float32, Float64) | (Date, Timestamp | TimestampTz) | (Timestamp, TimestampTz) => true,
            (from, Float32 | Float64) => from.range().is_some(),
            (from, _) => from.is_integer() && widens(from, to),
        };
        implicit.then_some(match to {
            Int64 => 101,
            Int32 => 102,
            Float64 => 104,
            TimestampTz => 121,
            _ => 110,
        })
    }
}

/// The type that holds the values of both, if there is one.
pub(crate) fn wider(a: &Type, b: &Type) -> Option<Type> {
    use Type::*;
    Some(match (a, b) {
        _ if a == b => a.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (List(a), List(b)) => Type::list(wider(a, b)?),
        (Map(a), Map(b)) => Type::map(wider(&a.0, &b.0)?, wider(&a.1, &b.1)?),
        (Struct(_), Struct(_)) => wider_struct(a, b)?,
        (Json, Text) | (Text, Json) => Json,
        (Bool, other) | (other, Bool) if other.is_integer() => other.clone(),
        (Float64, other) | (other, Float64) if other.is_numeric() => Float64,
        (Float32, other) | (other, Float32) if other.is_numeric() => Float32,
        (Date | Timestamp, TimestampTz) | (TimestampTz, Date | Timestamp) => TimestampTz,
        (Date, Timestamp) | (Timestamp, Date) => Timestamp,
        _ if a.is_integer() && b.is_integer() => [a, b, &Int16, &Int32, &Int64]
            .into_iter()
            .find(|ty| widens(a, ty) && widens(b, ty))
            .map_or(Type::HUGEINT, Type::clone),
        _ => {
            let (whole, scale) = decimal_digits(a, b)?;
            let precision = (whole + scale).min(MAX_PRECISION);
            let keep_scale = a.is_integer() || b.is_integer();
            Decimal(precision, if keep_scale { scale } else { precision - whole })
        }
    })
}

/// Fields pair up by name, and all are kept. With a tuple they pair up by position.
fn wider_struct(a: &Type, b: &Type) -> Option<Type> {
    let by_position = a.is_tuple() || b.is_tuple();
    let (a, b) = if a.is_tuple() { (b, a) } else { (a, b) };
    let mut fields = a.fields().to_vec();
    if by_position && fields.len() != b.fields().len() {
        return None;
    }
    for (position, field) in b.fields().iter().enumerate() {
        match if by_position { Some(position) } else { a.field_position(&field.name) } {
            Some(at) => fields[at].ty = wider(&fields[at].ty, &field.ty)?,
            None => fields.push(field.clone()),
        }
    }
    Some(Type::Struct(fields.into()))
}

/// The most digits that either of two exact types has before the point, and after it.
pub(crate) fn decimal_digits(a: &Type, b: &Type) -> Option<(u8, u8)> {
    let (a, b) = (a.digits()?, b.digits()?);
    Some(((a.0 - a.1).max(b.0 - b.1), a.1.max(b.1)))
}

/// The type of two operands together, literals adapting to the other.
pub(crate) fn pair_type(a: &Operand, b: &Operand) -> Option<Type> {
    let adapts = |one: &Operand, other: &Operand| {
        (one.is_untyped() && *other.ty() != Type::Null)
            || (one.fits(other.ty()) && other.integer_literal().is_none())
    };
    match (adapts(a, b), adapts(b, a)) {
        (true, _) => Some(b.ty().clone()),
        (_, true) => Some(a.ty().clone()),
        _ => wider(a.ty(), b.ty()),
    }
}

/// The type of a column of `VALUES`, whose first cell does not adapt to the next.
pub fn column_type(cells: impl Iterator<Item = Operand>) -> Result<Type> {
    common_type(&Vec::from_iter(std::iter::once(Expr::null(Type::Null).into()).chain(cells)))
}

/// The type of a result that may be any of `operands`, as in `CASE` and `UNION`.
pub fn common_type(operands: &[Operand]) -> Result<Type> {
    folded_type(operands, |a, b| {
        pair_type(a, b).ok_or_else(|| {
            Error::plan(format!("cannot mix values of types {} and {}", a.ty(), b.ty()))
                .with_hint("Add an explicit cast.")
        })
    })
}

/// The type that `pair` gives `operands`, taken from left to right. An integer literal can adapt
/// only to the first thing that it is paired with, even if that is NULL.
pub(crate) fn folded_type<'a>(
    operands: impl IntoIterator<Item = &'a Operand>,
    pair: impl Fn(&Operand, &Operand) -> Result<Type>,
) -> Result<Type> {
    let mut operands = operands.into_iter();
    let Some(mut common) = operands.next().cloned() else { return Ok(Type::Null) };
    let mut are_integers = common.is_untyped() || common.ty().is_integer();
    for operand in operands {
        if common.is_untyped() && operand.is_untyped() {
            common = if *common.ty() == Type::Null { operand.clone() } else { common };
            continue;
        }
        let ty = match pair(&common, operand)? {
            // A `HUGEINT` that only joins signed and unsigned integers has room for a fraction.
            Type::HUGEINT if are_integers => Type::Decimal(MAX_PRECISION, operand.ty().scale()),
            ty => ty,
        };
        are_integers &= operand.is_untyped() || operand.ty().is_integer();
        common = Expr::null(ty).into();
    }
    Ok(common.ty().clone())
}

/// The type in which two operands are tested for equality. Text is read as the other's type.
pub fn comparison_type(a: &Operand, b: &Operand) -> Result<Type> {
    match (pair_type(a, b), a.ty(), b.ty()) {
        // Rounding to a coarser scale would make unequal values equal.
        (Some(Type::Decimal(precision, _)), a, b) => {
            Ok(Type::Decimal(precision, a.scale().max(b.scale())))
        }
        (Some(ty), ..) => Ok(ty),
        (None, Type::Json, other) | (None, other, Type::Json) => Ok(other.clone()),
        (None, Type::Text, other) | (None, other, Type::Text) => Ok(other.clone()),
        (None, Type::Bool, other) | (None, other, Type::Bool) if other.is_numeric() => {
            Ok(other.clone())
        }
        _ => Err(incomparable(a, b)),
    }
}

pub(crate) fn incomparable(a: &Operand, b: &Operand) -> Error {
    Error::plan(format!("cannot compare values of types {} and {}", a.ty(), b.ty()))
        .with_hint("Add an explicit cast.")
}
