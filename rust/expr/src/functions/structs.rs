//! Making structs and taking them apart. Neither copies a value.

use arrow_array::ArrayRef;

use super::{Function, fixed, node, shorthand, total};
use crate::build::{case, is_null, subscript};
use crate::kernel::Call;
use crate::nested::field_of;
use crate::simplify::folded;
use crate::{Error, Expr, Field, Operand, Result, Type, Value, struct_array};

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    total("struct_pack", "name := any, ... -> struct", "A struct with these fields. It is also written `{'name': value}`.",
        "{'city': 'Oslo', 'people': 700000}", pack).seeing_nulls(),
    total("row", "any, ... -> tuple", "A struct whose fields have no names. It is also written `(a, b)`.",
        "row(1, 'a')", pack).seeing_nulls().bound_by(|function, args| {
            let types: Vec<Type> = args.iter().map(|arg| arg.ty().clone()).collect();
            if args.is_empty() { Ok(None) } else { function.bound(args, &types, Type::tuple(types.clone())) }
        }),
    total("struct_extract", "struct, name -> any; tuple, position -> any",
        "One field. It is also written `s.name` or `s['name']`.", "struct_extract({'a': 1, 'b': 2}, 'b')",
        |call| field_of(&call.args[0], call.arg::<i64>(1).at(0) as usize - 1)).bound_by(bind_extract),
    shorthand("struct_keys", "struct -> list", "The names of the fields.", "struct_keys({'a': 1, 'b': 2})",
        |_, args| match args {
            [arg] if matches!(arg.ty(), Type::Struct(_)) && !arg.ty().is_tuple() => {
                let names = super::text::texts(arg.ty().fields().iter().map(|field| field.name.as_str()));
                let absent = (is_null(arg.clone())?.into(), Expr::null(Type::Null).into());
                case(vec![absent], Some(Expr::literal(names, Type::list(Type::Text)).into())).map(Some)
            }
            _ => Ok(None),
        }),
    shorthand("struct_concat", "struct, ... -> struct", "A struct with the fields of all the arguments.",
        "struct_concat({'a': 1}, {'b': 2})", |_, args| {
            if !args.iter().all(|arg| matches!(arg.ty(), Type::Struct(_))) {
                return Ok(None);
            }
            let fields = args.iter().flat_map(|arg| {
                let fields = arg.ty().fields().iter().enumerate();
                fields.map(|(index, field)| (field.name.clone(), extract(arg.expr.clone(), index).into()))
            });
            struct_pack(fields.collect()).map(Some)
        }),
];

/// `{'name': value, …}`.
pub fn struct_pack(fields: Vec<(String, Operand)>) -> Result<Expr> {
    let (fields, args) = fields
        .into_iter()
        .map(|(name, arg)| (Field::new(name, arg.ty().clone()), arg.expr))
        .unzip();
    Ok(folded(node("struct_pack", args, Type::structure(fields)?)))
}

/// `base.name`: a field of a struct, or the value for a key of a map or JSON object.
pub fn field(base: Expr, name: &str) -> Result<Expr> {
    let missing = || Error::plan(format!("{} has no field \"{name}\"", base.ty()));
    match base.ty() {
        Type::Null => Ok(base),
        Type::Map(_) | Type::Json => {
            let expr = Expr::literal(Value::Text(name.into()), Type::Text);
            subscript(base, Operand { expr, literal: true })
        }
        ty => match ty.field_position(name) {
            Some(index) => Ok(extract(base, index)),
            None => Err(missing().suggesting(name, ty.fields().iter().map(|it| it.name.as_str()))),
        },
    }
}

fn extract(base: Expr, index: usize) -> Expr {
    let ty = base.ty().fields()[index].ty.clone();
    let position = Expr::bigint(index as i128 + 1);
    node("struct_extract", vec![base, position], ty)
}

fn bind_extract(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    let [base, key] = args else { return Ok(None) };
    match fixed(function, "field", &key.expr)? {
        Value::Text(name) => field(base.expr.clone(), &name).map(Some),
        Value::Int(position) if base.ty().is_tuple() && key.ty().is_integer() => {
            if !(1..=base.ty().fields().len() as i128).contains(&position) {
                return Err(Error::plan(format!("{} has no field {position}", base.ty())));
            }
            Ok(Some(extract(base.expr.clone(), position as usize - 1)))
        }
        _ => Ok(None),
    }
}

fn pack(call: &mut Call) -> ArrayRef {
    struct_array(call.ty(), (0..call.args.len()).map(|arg| call.spread(arg)).collect(), None)
}
