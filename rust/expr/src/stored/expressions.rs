//! The stored forms of types, values and expressions.

use super::{Json, PartReader, PartWriter, Stored, object, unreadable};
use crate::{
    Comparison, Expr, External, Field, Function, Interval, Op, Result, Type, Value, stored_enum,
    stored_struct,
};

stored_enum!(Type {
    "null" => Null,
    "boolean" => Bool,
    "int8" => Int8,
    "int16" => Int16,
    "int32" => Int32,
    "int64" => Int64,
    "uint8" => UInt8,
    "uint16" => UInt16,
    "uint32" => UInt32,
    "uint64" => UInt64,
    "float32" => Float32,
    "float64" => Float64,
    "decimal" => Decimal(precision, scale),
    "text" => Text,
    "blob" => Blob,
    "date" => Date,
    "time" => Time,
    "timestamp" => Timestamp,
    "timestamptz" => TimestampTz,
    "interval" => Interval,
    "list" => List(element),
    "struct" => Struct(fields),
    "map" => Map(key_and_value),
    "json" => Json,
    "uuid" => Uuid,
} parts if Type::List(_) | Type::Struct(_) | Type::Map(_));

stored_struct!(Field { "name" => name, "type" => ty });

stored_enum!(Value {
    "null" => Null,
    "boolean" => Bool(value),
    "integer" => Int(value),
    "float" => Float(value),
    "text" => Text(value),
    "blob" => Blob(value),
    "interval" => Interval(value),
    "list" => List(items),
    "struct" => Struct(items),
} parts if Value::List(_) | Value::Struct(_));

stored_struct!(Interval { "months" => months, "days" => days, "microseconds" => micros });

stored_enum!(Comparison {
    "=" => Eq,
    "<>" => NotEq,
    "<" => Lt,
    "<=" => LtEq,
    ">" => Gt,
    ">=" => GtEq,
    "distinct" => Distinct,
    "not distinct" => NotDistinct,
    "identical" => Identical,
});

stored_enum!(Op {
    "column" => Column(position),
    "outer" => Outer { level, index },
    "literal" => Literal(value),
    "cast" => Cast,
    "compare" => Compare(comparison),
    "and" => And,
    "or" => Or,
    "not" => Not,
    "is null" => IsNull,
    "in" => InList,
    "case" => Case,
    "coalesce" => Coalesce,
    "try" => Try,
    "normalize" => Normalize,
    "parameter" => Parameter(number),
    "transform" => Transform(first_parameter),
    "call" => Call(function),
    "external" => External(function),
});

/// By name, so a function that is renamed must keep its old name as an alias.
impl Stored for &'static Function {
    fn write(&self, _: &mut PartWriter) -> Json {
        self.name().into()
    }

    fn read(json: &Json, _: &mut PartReader) -> Result<Self> {
        json.as_str().and_then(crate::functions::named).ok_or_else(|| unreadable("function", json))
    }
}

/// Without its code.
impl Stored for External {
    fn write(&self, parts: &mut PartWriter) -> Json {
        object([
            ("name", self.name.write(parts)),
            ("fingerprint", self.fingerprint.write(parts)),
            ("sees nulls", self.sees_nulls.write(parts)),
            ("parts", self.parts.write(parts)),
        ])
    }

    fn read(json: &Json, parts: &mut PartReader) -> Result<Self> {
        Ok(Self::without_code(
            Stored::read(&json["name"], parts)?,
            Stored::read(&json["fingerprint"], parts)?,
            Stored::read(&json["sees nulls"], parts)?,
            Stored::read(&json["parts"], parts)?,
        ))
    }
}

impl Stored for Expr {
    fn write(&self, parts: &mut PartWriter) -> Json {
        parts.part(Some(self.digest()), &|parts| {
            let args = self.args().iter().map(|arg| arg.write(parts)).collect();
            Json::Array(vec![self.op().write(parts), self.ty().write(parts), args])
        })
    }

    fn read(json: &Json, parts: &mut PartReader) -> Result<Self> {
        parts.part(json, |json, parts| {
            let (op, ty) = (Op::read(&json[0], parts)?, Type::read(&json[1], parts)?);
            let args = Vec::read(&json[2], parts)?;
            let is_sound = ty.is_possible() && is_well_typed(&op, &args, &ty);
            is_sound.then(|| Self::new(op, args, ty)).ok_or_else(|| unreadable("expression", json))
        })
    }
}

/// Whether `op` gives `ty` for `args`, but for the [rules of functions](Expr::unbuildable_call).
fn is_well_typed(op: &Op, args: &[Expr], ty: &Type) -> bool {
    let is_boolean = |arg: &Expr| *arg.ty() == Type::Bool;
    let is_alike = |arg: &Expr| arg.ty() == ty;
    match (op, args) {
        (Op::Column(_) | Op::Outer { .. } | Op::Parameter(_), []) => true,
        (Op::Literal(value), []) => value.is_of(ty),
        (Op::Cast, [_]) | (Op::Call(_) | Op::External(_), _) => true,
        (Op::Compare(_), [a, b]) => *ty == Type::Bool && a.ty() == b.ty(),
        (Op::And | Op::Or, _) | (Op::Not, [_]) => *ty == Type::Bool && args.iter().all(is_boolean),
        (Op::IsNull, [_]) => *ty == Type::Bool,
        (Op::InList, [needle, members @ ..]) => {
            *ty == Type::Bool && members.iter().all(|member| member.ty() == needle.ty())
        }
        (Op::Case, [branches @ .., otherwise]) => {
            let is_branch =
                |it: &[Expr]| matches!(it, [when, then] if is_boolean(when) && is_alike(then));
            is_alike(otherwise) && branches.chunks(2).all(is_branch)
        }
        (Op::Coalesce, [_, ..]) | (Op::Try | Op::Normalize, [_]) => args.iter().all(is_alike),
        (Op::Transform(first), [list, body]) => {
            let gives_bodies = ty.element().is_some_and(|element| element == *body.ty());
            *first < usize::MAX && list.ty().element().is_some() && gives_bodies
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_function_is_found_by_its_name() {
        for (_, function) in crate::functions() {
            let found = crate::functions::named(function.name()).unwrap();
            assert!(std::ptr::eq(found, function), "two functions are called {function:?}");
        }
    }
}
