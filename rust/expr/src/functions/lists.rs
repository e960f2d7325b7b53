//! Making, cutting and joining lists. Positions count from 1, and negative ones from the end.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, UInt64Array};
use arrow_select::interleave::interleave;
use arrow_select::take::take;

use super::text::{between, length};
use super::{Function, delegate, partial, shorthand, total};
use crate::build::{call as call_of, column_type, common_type};
use crate::kernel::{Call, IN_RANGE, Outcome};
use crate::nested::range;
use crate::simplify::folded;
use crate::{Error, Expr, Operand, Result, Type, Value, list_array};

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    total("list_value list_pack", "any, ... -> list", "A list of the arguments. It is also written `[a, b]`.",
        "[1, NULL, 2.5]", pack).seeing_nulls().bound_by(|function, args| {
            let element = element_type(args)?;
            let ty = Type::list(element.clone());
            Ok(Some(match args {
                [] => Expr::literal(Value::List([].into()), ty),
                _ => folded(function.applied(args, &[element], ty)?),
            }))
        }),
    total("list_extract list_element array_extract", "list, bigint -> any; text, bigint -> text",
        "The element or character at a position. It is also written `list[n]`.", "[10, 20, 30][-1]", extract)
        .bound_by(|function, args| match args {
            [base, _] if matches!(base.ty(), Type::Struct(_)) => delegate("struct_extract", args),
            [list, at] if let Type::List(element) = list.ty() && is_position(at) => {
                function.bound(args, &[list.ty().clone(), Type::Int64], Type::clone(element))
            }
            _ => Ok(None),
        }),
    total("list_slice array_slice", "list, bigint, bigint -> list; list, bigint, bigint, bigint -> list; text, bigint, bigint -> text",
        "The part between two positions, inclusive, with an optional step. It is also written `list[from:to]`.",
        "[1, 2, 3, 4][2:3]", slice).failing_if(|args, _| args.len() > 3).bound_by(|function, args| match args {
            [list, rest @ ..] if let Some(ty) = list_type(list).filter(|_| *list.ty() != Type::Null)
                && matches!(rest.len(), 2 | 3) && rest.iter().all(is_position) => {
                function.bound(args, &[ty.clone(), Type::Int64, Type::Int64, Type::Int64], ty)
            }
            _ => Ok(None),
        }),
    total("array_length", "list -> bigint", "The number of elements.", "array_length([1, NULL])", lengths)
        .bound_by(|function, args| match args {
            [list, dimension] if dimension.expr.as_literal() == Some(&Value::Int(1)) => {
                delegate("array_length", std::slice::from_ref(list))
            }
            _ => bind_list(function, args, |_| Some(Type::Int64)),
        }),
    shorthand("list_first", "list -> any", "The first element.", "list_first([4, 5])",
        |_, args| with_positions("list_extract", args, &[1])),
    shorthand("list_last", "list -> any", "The last element.", "list_last([4, 5])",
        |_, args| with_positions("list_extract", args, &[-1])),
    shorthand("array_pop_front", "list -> list", "All but the first element.", "array_pop_front([1, 2, 3])",
        |_, args| with_positions("list_slice", args, &[2, -1])),
    shorthand("array_pop_back", "list -> list", "All but the last element.", "array_pop_back([1, 2, 3])",
        |_, args| with_positions("list_slice", args, &[1, -2])),
    total("list_concat list_cat array_concat array_cat", "list, ... -> list", "Joins lists, skipping NULLs.",
        "list_concat([1], NULL, [2, 3])", concat).seeing_nulls().bound_by(|function, args| match args {
            [_, ..] if args.iter().all(|arg| *arg.ty() == Type::Null) => Ok(Some(Expr::null(Type::Null))),
            _ => bind_concat(function, args),
        }),
    shorthand("list_append array_append array_push_back", "list, any -> list", "Adds an element at the end.",
        "list_append([1, 2], 3)", |_, args| match args {
            [list, element] => delegate("list_concat", &[list.clone(), singleton(list, element)?]),
            _ => Ok(None),
        }),
    shorthand("list_prepend array_prepend", "any, list -> list", "Adds an element at the start.",
        "list_prepend(0, [1, 2])", |_, args| match args {
            [element, list] => delegate("list_concat", &[singleton(list, element)?, list.clone()]),
            _ => Ok(None),
        }),
    total("list_reverse array_reverse", "list -> list", "The elements in reverse order.", "list_reverse([1, 2, 3])",
        |call| call.map_values(|args| Ok(list(args[0].items().iter().rev())))).bound_by(bind_same),
    total("flatten", "list -> list", "Joins the lists in a list.", "flatten([[1, 2], NULL, [3]])",
        |call| call.map_values(|args| Ok(list(args[0].items().iter().flat_map(Value::items)))))
        .bound_by(|function, args| bind_list(function, args, |element| list_type(&Expr::null(element).into()))),
    partial("list_where array_where", "list, boolean[] -> list", "The elements where a mask is true.",
        "list_where([1, 2, 3], [true, false, true])", |call| call.map_values(|args| {
            let kept = selectors(&args[1])?.iter().enumerate().filter(|it| *it.1 == Value::Bool(true));
            Ok(list(kept.map(|(at, _)| args[0].items().get(at).unwrap_or(&Value::Null))))
        })).bound_by(|function, args| bind_selection(function, args, Type::Bool)),
    partial("list_select array_select", "list, bigint[] -> list", "The elements at some positions.",
        "list_select([10, 20, 30], [3, 1])", |call| call.map_values(|args| {
            let pick = |at: &Value| args[0].items().get(usize::try_from(at.int()? - 1).ok()?);
            Ok(list(selectors(&args[1])?.iter().map(|at| pick(at).unwrap_or(&Value::Null))))
        })).bound_by(|function, args| bind_selection(function, args, Type::Int64)),
    total("list_zip array_zip", "list, ... -> list", "Tuples of the elements at each position, padded with NULL.",
        "list_zip([1, 2], ['a'])", |call| call.map_values(|lists| {
            let longest = lists.iter().map(|list| list.items().len()).max().unwrap_or(0);
            let tuple = |at| lists.iter().map(|list| list.items().get(at).cloned().unwrap_or_default()).collect();
            Ok(Value::List((0..longest).map(|at: usize| Value::Struct(tuple(at))).collect()))
        })).seeing_nulls().bound_by(|function, args| match args.iter().map(list_type).collect::<Option<Vec<_>>>() {
            Some(types) if !types.is_empty() => {
                function.bound(args, &types, Type::list(Type::tuple(types.iter().filter_map(Type::element))))
            }
            _ => Ok(None),
        }),
    total("array_to_string", "list, text -> text", "Joins the elements as text, skipping NULLs. A NULL separator is a comma.",
        "array_to_string([1, NULL, 2], '-')", join).seeing_nulls().bound_by(|function, args| match args {
            [list, _] if list_type(list).is_some() => function.bound(args, &[Type::list(Type::Text), Type::Text], Type::Text),
            _ => Ok(None),
        }),
    shorthand("list_transform array_transform list_apply array_apply apply", "list, lambda -> list",
        "A lambda's value for each element. A second parameter is the position.",
        "list_transform([1, 2], lambda x: x * 10)", needs_lambda),
    shorthand("list_filter array_filter filter", "list, lambda -> list", "The elements for which a lambda is true.",
        "list_filter([1, 2, 3], lambda x: x <> 2)", needs_lambda),
];

pub(super) fn list<'a>(elements: impl IntoIterator<Item = &'a Value>) -> Value {
    Value::List(elements.into_iter().cloned().collect())
}

/// The type of an argument that must be a list.
pub(super) fn list_type(arg: &Operand) -> Option<Type> {
    match arg.ty() {
        Type::Null => Some(Type::list(Type::Null)),
        ty => matches!(ty, Type::List(_)).then(|| ty.clone()),
    }
}

/// Binds a function of one list, whose result's type follows from the element's.
pub(super) fn bind_list(
    function: &'static Function,
    args: &[Operand],
    result: impl Fn(Type) -> Option<Type>,
) -> Result<Option<Expr>> {
    let [arg] = args else { return Ok(None) };
    match list_type(arg).and_then(|ty| Some((result(ty.element()?)?, ty))) {
        Some((result, ty)) => function.bound(args, &[ty], result),
        None => Ok(None),
    }
}

pub(super) fn bind_same(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    bind_list(function, args, |element| Some(Type::list(element)))
}

pub(super) fn bind_concat(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    match list_type(&Expr::null(common_type(args)?).into()) {
        Some(ty) if !args.is_empty() => function.bound(args, std::slice::from_ref(&ty), ty.clone()),
        _ => Ok(None),
    }
}

fn bind_selection(function: &'static Function, args: &[Operand], by: Type) -> Result<Option<Expr>> {
    let by = Type::list(by);
    match args {
        [list, selection]
            if let (Some(ty), Some(_)) = (list_type(list), selection.cast_cost(&by)) =>
        {
            function.bound(args, &[ty.clone(), by], ty)
        }
        _ => Ok(None),
    }
}

fn needs_lambda(function: &'static Function, _: &[Operand]) -> Result<Option<Expr>> {
    Err(Error::plan(format!("function \"{}\" takes a list and a lambda", function.name()))
        .with_hint(format!("For example: {}.", function.example())))
}

fn is_position(arg: &Operand) -> bool {
    arg.ty().is_integer() || arg.is_untyped()
}

fn with_positions(name: &str, args: &[Operand], positions: &[i128]) -> Result<Option<Expr>> {
    let [list] = args else { return Ok(None) };
    let positions = positions.iter().map(|&at| Expr::bigint(at).into());
    delegate(name, &std::iter::once(list.clone()).chain(positions).collect::<Vec<_>>())
}

/// In a list, unlike elsewhere, a first literal can still adapt after NULLs and copies of itself.
fn element_type(elements: &[Operand]) -> Result<Type> {
    let [first, rest @ ..] = elements else { return Ok(Type::Null) };
    let adds_nothing =
        |it: &&Operand| *it.ty() == Type::Null || (it.literal && it.expr == first.expr);
    common_type(&Vec::from_iter(
        [first].into_iter().chain(rest.iter().skip_while(adds_nothing)).cloned(),
    ))
}

/// A list of just `element`, which adapts to the elements of `list` if it is a literal text.
fn singleton(list: &Operand, element: &Operand) -> Result<Operand> {
    let others = Expr::null(list.ty().element().unwrap_or(Type::Null));
    let ty = column_type([element.clone(), others.into()].into_iter())?;
    Ok(call_of("list_value", vec![crate::build::cast(element.expr.clone(), &ty)?.into()])?.into())
}

fn selectors(list: &Value) -> Outcome<&[Value]> {
    match list.items().iter().any(Value::is_null) {
        true => Err("a list that selects elements cannot hold NULL".into()),
        false => Ok(list.items()),
    }
}

fn pack(call: &mut Call) -> ArrayRef {
    let arrays: Vec<&dyn Array> = call.args.iter().map(AsRef::as_ref).collect();
    let of_row = |row: usize| arrays.iter().map(move |it| row.min(it.len() - 1)).enumerate();
    let picks: Vec<_> = (0..call.rows).flat_map(of_row).collect();
    let elements = interleave(&arrays, &picks).expect(IN_RANGE);
    list_array(call.ty(), std::iter::repeat_n(arrays.len(), call.rows), elements, None)
}

pub(super) fn lengths(call: &mut Call) -> ArrayRef {
    let lists = call.args[0].as_list::<i64>();
    call.each(|row| Ok(range(lists, row).len() as i64))
}

fn join(call: &mut Call) -> ArrayRef {
    let (lists, separators) = (call.args[0].as_list::<i64>(), call.arg::<&str>(1));
    call.foresee(|row| {
        range(lists, row.min(lists.len() - 1)).len().saturating_mul(separators.at(row).len())
    });
    call.map_values(|args| {
        let parts: Vec<&str> = args[0].items().iter().filter_map(Value::text).collect();
        let defined = !parts.is_empty() || (args[0].items().is_empty() && !args[0].is_null());
        Ok(defined.then(|| parts.join(args[1].text().unwrap_or(","))))
    })
}

pub(super) fn concat(call: &mut Call) -> ArrayRef {
    call.map_values(|lists| Ok(list(lists.iter().flat_map(Value::items))))
}

/// A position as an offset from the start of `count` things. It may be outside them.
fn offset(position: i64, count: usize) -> i64 {
    if position < 0 { count as i64 + position } else { position - 1 }
}

fn extract(call: &mut Call) -> ArrayRef {
    let Some(lists) = call.args[0].as_list_opt::<i64>() else {
        return call.map2(|text, position| {
            let at = offset(position, length(text) as usize);
            Ok(between(text, at, at + 1))
        });
    };
    let positions = call.arg::<i64>(1);
    let pick = |row: usize| {
        let mut elements = range(lists, row.min(lists.len() - 1));
        let at = usize::try_from(offset(positions.at(row), elements.len())).ok()?;
        elements.nth(at).filter(|_| !call.is_null(1, row)).map(|at| at as u64)
    };
    let picks: UInt64Array = (0..call.rows).map(pick).collect();
    if picks.null_count() == call.rows {
        return arrow_array::new_null_array(&call.ty().arrow(), call.rows);
    }
    take(lists.values(), &picks, None).expect(IN_RANGE)
}

fn slice(call: &mut Call) -> ArrayRef {
    call.map_values(|args| {
        let [from, to, step] =
            [1, 2, 3].map(|index| args.get(index).and_then(Value::int).unwrap_or(1) as i64);
        let (from, to) = if step < 0 { (to, from) } else { (from, to) };
        let bounds = |count: usize| {
            let start = offset(from, count).clamp(0, count as i64);
            (start, (offset(to, count) + 1).clamp(start, count as i64))
        };
        if let Some(text) = args[0].text() {
            let (start, end) = bounds(length(text) as usize);
            return Ok(Value::Text(between(text, start, end).into()));
        }
        let (start, end) = bounds(args[0].items().len());
        let part = args[0].items()[start as usize..end as usize].iter();
        match step {
            0 => Err("a slice's step cannot be 0".into()),
            1.. => Ok(list(part.step_by(step as usize))),
            _ => Ok(list(part.rev().step_by(step.unsigned_abs() as usize))),
        }
    })
}
