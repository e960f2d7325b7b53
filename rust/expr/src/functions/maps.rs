//! Functions on maps. Entries keep the order in which they were given, and a lookup scans them.

use arrow_array::ArrayRef;

use super::list_search::containment;
use super::lists::{bind_list, lengths, list, list_type};
use super::{Function, partial, total};
use crate::build::{common_type, comparison_type};
use crate::kernel::{Call, Outcome};
use crate::nested::check_keys;
use crate::{Expr, Operand, Result, Type, Value};

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    partial("map", "list, list -> map", "A map with these keys and values. It is also written `MAP {key: value}`.",
        "map(['a', 'b'], [1, 2])", |call| call.map_values(|args| {
            let (keys, values) = (args[0].items(), args[1].items());
            if keys.len() != values.len() {
                return Err(format!("a map cannot have {} keys and {} values", keys.len(), values.len()));
            }
            map(keys.iter().zip(values).map(|(key, value)| Value::Struct([key.clone(), value.clone()].into())).collect())
        })).bound_by(|function, args| match args.iter().map(|arg| list_type(arg)?.element()).collect::<Vec<_>>().as_slice() {
            [] => Ok(Some(Expr::literal(Value::List([].into()), Type::map(Type::Null, Type::Null)))),
            [Some(key), Some(value)] => {
                function.bound(args, &[key, value].map(|ty| Type::list(ty.clone())), Type::map(key.clone(), value.clone()))
            }
            _ => Ok(None),
        }),
    partial("map_from_entries", "list -> map", "A map from a list of pairs.", "map_from_entries([('a', 1), ('b', 2)])",
        |call| call.map_values(|args| map(args[0].items().to_vec())))
        .bound_by(|function, args| bind_list(function, args, |entry| match entry.fields() {
            [key, value] => Some(Type::map(key.ty.clone(), value.ty.clone())),
            _ => None,
        })),
    total("map_entries", "map -> list", "The entries, as structs of `key` and `value`.", "map_entries(map([1], [2]))",
        |call| call.args[0].clone()).bound_by(|function, args| bind_map(function, args, Type::list)),
    total("map_keys", "map -> list", "The keys.", "map_keys(map(['a', 'b'], [1, 2]))", |call| side(call, 0))
        .bound_by(|function, args| bind_map(function, args, |entry| Type::list(entry.fields()[0].ty.clone()))),
    total("map_values", "map -> list", "The values.", "map_values(map(['a', 'b'], [1, 2]))", |call| side(call, 1))
        .bound_by(|function, args| bind_map(function, args, |entry| Type::list(entry.fields()[1].ty.clone()))),
    total("cardinality", "map -> ubigint", "The number of entries.", "cardinality(map([1], [2]))", lengths)
        .bound_by(|function, args| bind_map(function, args, |_| Type::UInt64)),
    total("map_extract_value", "map, any -> any", "The value for a key, or NULL. It is also written `map[key]`.",
        "map(['a', 'b'], [1, 2])['b']", |call| call.map_values(|args| Ok(lookup(args).cloned().unwrap_or_default())))
        .bound_by(|function, args| bind_lookup(function, args, |value| value)),
    total("map_extract element_at", "map, any -> list", "A list of the value for a key, if there is one.",
        "map_extract(map(['a'], [1]), 'z')", |call| call.map_values(|args| {
            Ok(if args[0].is_null() { Value::Null } else { list(lookup(args)) })
        })).bound_by(|function, args| bind_lookup(function, args, Type::list)).seeing_nulls(),
    total("map_contains", "map, any -> boolean", "Whether a map has a key. For an empty map it is false, even of NULL.",
        "map_contains(map(['a'], [1]), 'a')", |call| call.map_values(|args| Ok(containment(args, || lookup(args).is_some()))))
        .bound_by(|function, args| bind_lookup(function, args, |_| Type::Bool)).seeing_nulls(),
    total("map_concat", "map, ... -> map", "The entries of all the maps. For a repeated key, the last value wins.",
        "map_concat(map([1, 2], ['a', 'b']), map([1], ['c']))", concat).seeing_nulls()
        .bound_by(|function, args| match common_type(args)? {
            ty @ Type::Map(_) => function.bound(args, std::slice::from_ref(&ty), ty.clone()),
            _ => Ok(None),
        }),
];

fn map(entries: Vec<Value>) -> Outcome<Value> {
    check_keys(&entries).map(|()| Value::List(entries.into()))
}

/// The key and value types of an argument that must be a map.
fn map_types(arg: &Operand) -> Option<(Type, Type)> {
    match arg.ty() {
        Type::Map(pair) => Some((pair.0.clone(), pair.1.clone())),
        Type::Null => Some((Type::Null, Type::Null)),
        _ => None,
    }
}

/// Binds a function of one map, whose result's type follows from the entry's.
fn bind_map(
    function: &'static Function,
    args: &[Operand],
    result: fn(Type) -> Type,
) -> Result<Option<Expr>> {
    let [arg] = args else { return Ok(None) };
    let Some(ty) = map_types(arg).map(|(key, value)| Type::map(key, value)) else {
        return Ok(None);
    };
    function.bound(args, std::slice::from_ref(&ty), result(ty.element().unwrap_or(Type::Null)))
}

/// Binds a function of a map and a key, whose result's type follows from the value's.
fn bind_lookup(
    function: &'static Function,
    args: &[Operand],
    result: fn(Type) -> Type,
) -> Result<Option<Expr>> {
    let [map, wanted] = args else { return Ok(None) };
    let Some((key, value)) = map_types(map) else { return Ok(None) };
    let key = comparison_type(&Expr::null(key).into(), wanted)?;
    function.bound(args, &[Type::map(key.clone(), value.clone()), key], result(value))
}

fn lookup(args: &[Value]) -> Option<&Value> {
    let mut entries = args[0].items().iter().map(Value::items);
    entries.find(|entry| entry[0].order(&args[1]).is_eq()).map(|entry| &entry[1])
}

fn side(call: &mut Call, index: usize) -> ArrayRef {
    call.map_values(|args| Ok(list(args[0].items().iter().map(|entry| &entry.items()[index]))))
}

fn concat(call: &mut Call) -> ArrayRef {
    call.map_values(|maps| {
        let mut entries: Vec<(usize, &Value)> =
            maps.iter().flat_map(Value::items).enumerate().collect();
        let by_key = |a: &Value, b: &Value| a.items()[0].order(&b.items()[0]);
        entries.sort_by(|a, b| by_key(a.1, b.1));
        let runs = entries.chunk_by(|a, b| by_key(a.1, b.1).is_eq());
        let mut merged: Vec<_> = runs.map(|run| (run[0].0, run[run.len() - 1].1)).collect();
        merged.sort_by_key(|(position, _)| *position);
        Ok(if maps.iter().all(Value::is_null) {
            Value::Null
        } else {
            list(merged.iter().map(|it| it.1))
        })
    })
}
