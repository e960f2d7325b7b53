//! Casts to lists, structs and maps. The items of all rows are cast at once.
//!
//! An item that fails is NULL in the result, and its row is reported. `TRY_CAST` is therefore the
//! same cast with the reports dropped.

use arrow_array::{Array, ArrayRef, new_null_array};

use super::{Elements, check_keys, field_of, list_array, struct_array, structs_as_maps, text};
use crate::cast::{cast_array, impossible, refusal};
use crate::kernel::Call;
use crate::{Type, Value, array_of};

pub(crate) fn cast(call: &mut Call) -> ArrayRef {
    let (from, to) = (call.arg_type(0), call.ty());
    match from {
        Type::Text => {
            in_two_steps(call, |value| match text::parse(value.text().unwrap_or_default(), to) {
                Some(items) => (items, None),
                None => (Value::Null, Some(refusal(value, from, to))),
            })
        }
        _ => cast_items(call, &call.args[0].clone(), from),
    }
}

/// Takes each value apart into items of its own type, and then casts those. `apart` gives what it
/// can, and any failure.
pub(crate) fn in_two_steps(
    call: &mut Call,
    apart: impl Fn(&Value) -> (Value, Option<String>),
) -> ArrayRef {
    let item = call.arg_type(0);
    let halfway = match call.ty() {
        Type::List(_) => Type::list(item.clone()),
        Type::Map(_) => Type::map(Type::Text, item.clone()),
        to => Type::tuple(to.fields().iter().map(|_| item.clone())),
    };
    let values = (0..call.rows).map(|row| match Value::at(&call.args[0], row) {
        Value::Null => Value::Null,
        value => {
            let (items, failure) = apart(&value);
            failure.into_iter().for_each(|message| call.fail(row, message));
            items
        }
    });
    let array = array_of(&halfway, &values.collect::<Vec<_>>());
    cast_items(call, &array, &halfway)
}

fn cast_items(call: &mut Call, array: &ArrayRef, from: &Type) -> ArrayRef {
    match (from, call.ty()) {
        (Type::List(_), Type::List(_)) => cast_elements(call, array, from),
        (Type::Map(_), Type::Map(_)) => {
            let maps = cast_elements(call, array, from);
            call.each(|row| {
                let map = Value::at(&maps, row);
                check_keys(map.items()).map(|()| map)
            })
        }
        (Type::Struct(_), Type::Struct(_)) => cast_fields(call, array, from),
        (Type::Struct(fields), Type::Map(_)) if !from.is_tuple() => {
            let value = call.ty().element().unwrap_or(Type::Null).fields()[1].ty.clone();
            let columns = fields.iter().enumerate();
            let columns: Vec<_> =
                columns.map(|(at, it)| cast_field(call, array, at, &it.ty, &value)).collect();
            let halfway = Type::map(Type::Text, value);
            cast_items(call, &structs_as_maps(array, fields, &columns, &halfway), &halfway)
        }
        _ => impossible(call),
    }
}

fn cast_elements(call: &mut Call, array: &ArrayRef, from: &Type) -> ArrayRef {
    let (Ok(elements), Some(from), Some(to)) =
        (Elements::of(array), from.element(), call.ty().element())
    else {
        return impossible(call);
    };
    let (values, failures) = cast_array(&elements.values, &from, &to);
    for failure in failures {
        call.fail(elements.owners[failure.row as usize] as usize, failure.message.to_string());
    }
    list_array(call.ty(), elements.lengths, values, array.nulls().cloned())
}

/// For each field of `to`, the field of `from` that gives its value. `None` if they do not pair up.
pub(crate) fn field_sources(from: &Type, to: &Type) -> Option<Vec<Option<usize>>> {
    let fields = to.fields();
    if from.is_tuple() || to.is_tuple() {
        return (from.fields().len() == fields.len())
            .then(|| (0..fields.len()).map(Some).collect());
    }
    let sources: Vec<_> = fields.iter().map(|field| from.field_position(&field.name)).collect();
    sources.iter().any(Option::is_some).then_some(sources)
}

fn cast_fields(call: &mut Call, array: &ArrayRef, from: &Type) -> ArrayRef {
    let Some(sources) = field_sources(from, call.ty()) else { return impossible(call) };
    let columns = call.ty().fields().iter().zip(sources).map(|(field, source)| match source {
        Some(source) => cast_field(call, array, source, &from.fields()[source].ty, &field.ty),
        None => new_null_array(&field.ty.arrow(), array.len()),
    });
    let columns = columns.collect();
    struct_array(call.ty(), columns, array.nulls().cloned())
}

fn cast_field(call: &mut Call, array: &ArrayRef, index: usize, from: &Type, to: &Type) -> ArrayRef {
    let (column, failures) = cast_array(&field_of(array, index), from, to);
    call.failures.extend(failures);
    column
}
