//! Python values, each with a type of its own, as a column of one type.

use std::collections::HashSet;

use arrow_array::ArrayRef;
use everview_expr::{
    Error, Expr, Field, Operand, Result, Type, Value, array_of, build, cancel, interchange,
};

/// The type that holds all of `cells`, or else the position of the first that is unlike the others.
pub fn shared_type(cells: &[(Value, Type)]) -> Result<Type, usize> {
    let (mut shared, mut seen) = (Type::Null, HashSet::new());
    for (position, (_, ty)) in cells.iter().enumerate() {
        if *ty != shared && seen.insert(ty) {
            // SQL would read a boolean as a number, and a local time as an instant.
            let apart =
                |kind| (shared == kind) != (*ty == kind) && ![&shared, ty].contains(&&Type::Null);
            if apart(Type::Bool) || apart(Type::TimestampTz) {
                return Err(position);
            }
            shared = match (&shared, ty) {
                (Type::Struct(_), Type::Map(pair)) if pair.0 == Type::Null => shared,
                (Type::Map(pair), Type::Struct(_)) if pair.0 == Type::Null => ty.clone(),
                _ => {
                    let both = [&shared, ty].map(|ty| Operand::from(Expr::null(ty.clone())));
                    build::common_type(&both).map_err(|_| position)?
                }
            };
        }
    }
    Ok(shared)
}

/// A type for a new column, wide enough for the values that later writes are likely to bring.
pub fn inferred_type(cells: &[(Value, Type)], name: &str) -> Result<Type> {
    shared_type(cells).map(|ty| roomy(&ty)).map_err(|row| {
        let first =
            cells.iter().map(|(_, ty)| ty).find(|ty| **ty != Type::Null).unwrap_or(&Type::Null);
        Error::data(format!("column \"{name}\" holds values of several types")).with_detail(
            format!("Row {} is {}, and an earlier one is {first}.", row + 1, cells[row].1),
        )
    })
}

fn roomy(ty: &Type) -> Type {
    match ty {
        Type::Int32 => Type::Int64,
        Type::Decimal(precision, scale) => {
            Type::Decimal(if *precision > 18 { 38 } else { 18 }, *scale)
        }
        Type::List(element) => Type::list(roomy(element)),
        Type::Map(pair) => Type::map(roomy(&pair.0), roomy(&pair.1)),
        Type::Struct(fields) => {
            Type::Struct(fields.iter().map(|it| Field::new(&it.name, roomy(&it.ty))).collect())
        }
        other => other.clone(),
    }
}

/// Whether the engine's arrays of `ty` look like those of another type, unless they are exported.
pub fn needs_export(ty: &Type) -> bool {
    ty.is_nested() || matches!(ty, Type::Json | Type::Uuid)
}

/// Each run of values of one type becomes a chunk, which is converted as Arrow data would be.
pub fn array_from_cells(cells: Vec<(Value, Type)>, target: &Type, name: &str) -> Result<ArrayRef> {
    let mut runs: Vec<(Type, Vec<Value>)> = Vec::with_capacity(1);
    for (value, ty) in cells {
        cancel::check_after(1)?;
        let (value, ty) = match (value, ty, target) {
            (Value::Null, ..) => (Value::Null, runs.last().map_or(target, |run| &run.0).clone()),
            // An empty dict.
            (_, Type::Map(pair), Type::Struct(fields)) if pair.0 == Type::Null => {
                (Value::Struct(vec![Value::Null; fields.len()].into()), target.clone())
            }
            (value, Type::Int32, _) if *target != Type::Int32 => (value, Type::Int64),
            (value, Type::Decimal(precision, scale), Type::Decimal(room, places))
                if scale == *places && precision <= *room =>
            {
                (value, target.clone())
            }
            (value, Type::Decimal(_, scale), _) => (value, Type::Decimal(38, scale)),
            (value, ty, _) => (value, ty),
        };
        match runs.last_mut() {
            Some((run_type, values)) if *run_type == ty => values.push(value),
            _ => runs.push((ty, vec![value])),
        }
    }
    let chunk = |(ty, values): &(Type, Vec<Value>)| match needs_export(ty) {
        true => interchange::export(&array_of(ty, values), &interchange::exported_field(name, ty)),
        false => Ok(array_of(ty, values)),
    };
    match runs.as_slice() {
        [(ty, values)] if ty == target => Ok(array_of(ty, values)),
        _ => {
            interchange::import(&runs.iter().map(chunk).collect::<Result<Vec<_>>>()?, target, name)
        }
    }
}
