//! Searching, ordering and summarising the elements of each list.

use arrow_array::ArrayRef;

use super::lists::{bind_concat, bind_list, bind_same, list, list_type};
use super::{Function, delegate, fixed, partial, shorthand, total};
use crate::build::comparison_type;
use crate::kernel::{Call, Outcome};
use crate::types::{MAX_PRECISION, power_of_ten};
use crate::{Error, Expr, Operand, Result, Type, Value};

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    total("list_contains list_has array_contains array_has", "list, any -> boolean",
        "Whether a value is an element. For an empty list it is false, even of NULL.", "list_contains([1, NULL], 2)",
        |call| call.map_values(|args| Ok(containment(args, || position(args).is_some()))))
        .bound_by(|function, args| bind_search(function, args, Type::Bool)).seeing_nulls(),
    total("list_position list_indexof array_position array_indexof", "list, any -> int",
        "The position of the first element that equals a value, or NULL.", "list_position(['a', 'b'], 'b')",
        |call| call.map_values(|args| Ok(position(args))))
        .bound_by(|function, args| bind_search(function, args, Type::Int32)).seeing_nulls(),
    total("list_has_any array_has_any &&", "list, list -> boolean", "Whether two lists share an element other than NULL.",
        "list_has_any([1, 2], [2, 3])", |call| call.map_values(|args| Ok(present(&args[1]).any(member_of(&args[0])))))
        .bound_by(|function, args| bind_pair(function, args, Some(Type::Bool))),
    total("list_has_all array_has_all @>", "list, list -> boolean", "Whether the first list has every element of the second.",
        "list_has_all([1, 2], [2, 3])", |call| call.map_values(|args| Ok(present(&args[1]).all(member_of(&args[0])))))
        .bound_by(|function, args| bind_pair(function, args, Some(Type::Bool))),
    total("list_intersect array_intersect", "list, list -> list", "The distinct elements that both lists have.",
        "list_intersect([1, 2, 2], [2, 3])", |call| call.map_values(|args| {
            let is_shared = member_of(&args[1]);
            let shared = distinct(&args[0]).into_iter().filter(|it| is_shared(it));
            Ok(if args[0].is_null() { Value::Null } else { list(shared) })
        })).bound_by(|function, args| bind_pair(function, args, None)).seeing_nulls(),
    total("list_distinct array_distinct", "list -> list", "Each element other than NULL once, in order of first occurrence.",
        "list_sort(list_distinct([2, 1, NULL, 2]))", |call| call.map_values(|args| Ok(list(distinct(&args[0])))))
        .bound_by(bind_same),
    total("list_unique array_unique", "list -> ubigint", "The number of distinct elements other than NULL.",
        "list_unique([2, 1, NULL, 2])", |call| call.map_values(|args| Ok(distinct(&args[0]).len() as i64)))
        .bound_by(|function, args| bind_list(function, args, |_| Some(Type::UInt64))),
    total("list_sort array_sort", "list -> list; list, text -> list; list, text, text -> list",
        "Sorts the elements, by default `'ASC'` and `'NULLS LAST'`.", "list_sort([3, NULL, 1], 'DESC')", sort)
        .bound_by(bind_sort),
    shorthand("list_reverse_sort array_reverse_sort", "list -> list; list, text -> list", "Sorts the elements, greatest first.",
        "list_reverse_sort([1, NULL, 3])", |_, args| {
            let Some((list, rest)) = args.split_first() else { return Ok(None) };
            let order = Expr::literal(Value::Text("DESC".into()), Type::Text).into();
            delegate("list_sort", &[&[list.clone(), order], rest].concat())
        }),
    total("list_min", "list -> any", "The least element.", "list_min([3, NULL, 1])",
        |call| call.map_values(|args| Ok(present(&args[0]).min_by(|a, b| a.order(b)).cloned().unwrap_or_default())))
        .bound_by(|function, args| bind_list(function, args, Some)),
    total("list_max", "list -> any", "The greatest element.", "list_max(['a', 'b'])",
        |call| call.map_values(|args| Ok(present(&args[0]).min_by(|a, b| b.order(a)).cloned().unwrap_or_default())))
        .bound_by(|function, args| bind_list(function, args, Some)),
    total("list_count", "list -> bigint", "The number of elements other than NULL.", "list_count([1, NULL])",
        |call| call.map_values(|args| Ok(present(&args[0]).count() as i64)))
        .bound_by(|function, args| bind_list(function, args, |_| Some(Type::Int64))),
    partial("list_sum", "list -> number", "The sum of the elements.", "list_sum([1.5, NULL, 2])", |call| {
        match call.ty().is_float() {
            true => call.map_values(|args| Ok(float_sum(&args[0]))),
            false => call.map_values(|args| exact_sum(&args[0])),
        }
    }).bound_by(|function, args| bind_list(function, args, |element| match element {
        Type::Decimal(_, scale) => Some(Type::Decimal(MAX_PRECISION, scale)),
        _ if element.is_float() => Some(Type::Float64),
        _ => is_number(&element).then_some(Type::Int64),
    })),
    partial("list_avg", "list -> double", "The mean of the elements.", "list_avg([1, NULL, 2])", mean)
        .bound_by(|function, args| bind_list(function, args, |element| is_number(&element).then_some(Type::Float64))),
    total("list_median", "list -> double", "The middle element, or the mean of the middle two.", "list_median([4, 1, NULL, 2, 9])",
        |call| call.map_values(|args| Ok(median(&args[0])))).bound_by(|function, args| match args {
            [list] if list.ty().element().is_some_and(|it| it.is_integer() || it == Type::Float64) => {
                function.bound(args, &[Type::list(Type::Float64)], Type::Float64)
            }
            _ => Ok(None),
        }),
    shorthand("list_bool_and", "list -> boolean", "Whether every element is true.", "list_bool_and([true, NULL])",
        |_, args| of_booleans("list_min", args)),
    shorthand("list_bool_or", "list -> boolean", "Whether some element is true.", "list_bool_or([false, true])",
        |_, args| of_booleans("list_max", args)),
    shorthand("list_aggregate list_aggr array_aggregate array_aggr", "list, name -> any",
        "Applies `min`, `max`, `count`, `sum`, `avg`, `first`, `last`, `bool_and`, `bool_or` or `string_agg`.",
        "list_aggregate([1, 2, 3], 'max')", bind_aggregate),
];

fn present(list: &Value) -> impl Iterator<Item = &Value> {
    list.items().iter().filter(|element| !element.is_null())
}

fn position(args: &[Value]) -> Option<i64> {
    args[0].items().iter().position(|it| it.order(&args[1]).is_eq()).map(|at| at as i64 + 1)
}

/// Whether a list or map has a value. As with `IN`, what is empty lacks even an unknown value.
pub(super) fn containment(args: &[Value], is_found: impl FnOnce() -> bool) -> Value {
    let is_unknown = args[0].is_null() || (args[1].is_null() && !args[0].items().is_empty());
    if is_unknown { Value::Null } else { Value::Bool(is_found()) }
}

fn member_of(list: &Value) -> impl Fn(&Value) -> bool {
    let mut sorted: Vec<&Value> = present(list).collect();
    sorted.sort_by(|a, b| a.order(b));
    move |value| sorted.binary_search_by(|member| member.order(value)).is_ok()
}

fn distinct(list: &Value) -> Vec<&Value> {
    let mut numbered: Vec<(usize, &Value)> = present(list).enumerate().collect();
    numbered.sort_by(|a, b| a.1.order(b.1));
    numbered.dedup_by(|a, b| a.1.order(b.1).is_eq());
    numbered.sort_by_key(|(position, _)| *position);
    numbered.into_iter().map(|(_, element)| element).collect()
}

fn bind_search(function: &'static Function, args: &[Operand], ty: Type) -> Result<Option<Expr>> {
    let [list, wanted] = args else { return Ok(None) };
    let Some(element) = list_type(list).and_then(|ty| ty.element()) else { return Ok(None) };
    let element = comparison_type(&Expr::null(element).into(), wanted)?;
    function.bound(args, &[Type::list(element.clone()), element], ty)
}

/// Two lists of one type, which is also the result's unless `ty` is given.
fn bind_pair(
    function: &'static Function,
    args: &[Operand],
    ty: Option<Type>,
) -> Result<Option<Expr>> {
    Ok(bind_concat(function, args)?.filter(|_| args.len() == 2).map(|call| {
        Expr::new(call.op().clone(), call.args().to_vec(), ty.unwrap_or_else(|| call.ty().clone()))
    }))
}

/// The options become two booleans: descending, and NULLs first.
fn bind_sort(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    let Some(ty) = args.first().and_then(list_type).filter(|_| args.len() <= 3) else {
        return Ok(None);
    };
    let flag = |index: usize, [no, yes]: [&str; 2]| {
        let Some(arg) = args.get(index) else { return Ok(Expr::boolean(false).into()) };
        match fixed(function, "order", &arg.expr)?.text().map(str::to_ascii_uppercase) {
            Some(word) if word == no || word == yes => Ok(Expr::boolean(word == yes).into()),
            _ => Err(Error::plan(format!("the order of a list must be '{no}' or '{yes}'"))),
        }
    };
    let args =
        [args[0].clone(), flag(1, ["ASC", "DESC"])?, flag(2, ["NULLS LAST", "NULLS FIRST"])?];
    function.bound(&args, &[ty.clone(), Type::Bool, Type::Bool], ty)
}

fn sort(call: &mut Call) -> ArrayRef {
    call.map_values(|args| {
        let [descending, nulls_first] = [1, 2].map(|index| args[index] == Value::Bool(true));
        let mut elements = args[0].items().to_vec();
        elements.sort_by(|a, b| {
            let reversed = if a.is_null() || b.is_null() { nulls_first } else { descending };
            if reversed { b.order(a) } else { a.order(b) }
        });
        Ok(Value::List(elements.into()))
    })
}

fn is_number(ty: &Type) -> bool {
    ty.is_numeric() || *ty == Type::Null
}

fn float_sum(list: &Value) -> Option<f64> {
    let float = |value: &Value| if let Value::Float(value) = value { Some(*value) } else { None };
    list.items().iter().filter_map(float).fold(None, |sum, value| Some(sum.unwrap_or(0.0) + value))
}

fn exact_sum(list: &Value) -> Outcome<Option<i128>> {
    let mut values = list.items().iter().filter_map(Value::int);
    let sum = values.try_fold(None, |sum, value| value.checked_add(sum.unwrap_or(0)).map(Some));
    sum.ok_or_else(|| "overflow: the sum of a list is out of range".into())
}

fn mean(call: &mut Call) -> ArrayRef {
    let unit = power_of_ten(call.arg_type(0).element().map_or(0, |it| it.scale())) as f64;
    call.map_values(|args| {
        let sum = float_sum(&args[0]).or(exact_sum(&args[0])?.map(|sum| sum as f64));
        Ok(sum.map(|sum| sum / (present(&args[0]).count() as f64 * unit)))
    })
}

fn median(list: &Value) -> Option<f64> {
    let mut sorted: Vec<&Value> = present(list).collect();
    sorted.sort_by(|a, b| a.order(b));
    match (sorted.get(sorted.len().checked_sub(1)? / 2)?, sorted.get(sorted.len() / 2)?) {
        (Value::Float(low), Value::Float(high)) => Some(low.midpoint(*high)),
        _ => None,
    }
}

fn of_booleans(name: &str, args: &[Operand]) -> Result<Option<Expr>> {
    match args {
        [list] if list.cast_cost(&Type::list(Type::Bool)).is_some() => delegate(name, args),
        _ => Ok(None),
    }
}

fn bind_aggregate(function: &'static Function, args: &[Operand]) -> Result<Option<Expr>> {
    let [list, name, rest @ ..] = args else { return Ok(None) };
    let name = fixed(function, "aggregate", &name.expr)?.display(name.ty()).to_ascii_lowercase();
    match (name.as_str(), rest) {
        (
            "min" | "max" | "count" | "sum" | "avg" | "first" | "last" | "bool_and" | "bool_or",
            [],
        ) => delegate(&format!("list_{name}"), &args[..1]),
        ("string_agg", [] | [_]) => {
            let comma = Expr::literal(Value::Text(",".into()), Type::Text).into();
            joined(list, rest.first().cloned().unwrap_or(comma)).map(Some)
        }
        _ => Err(Error::unsupported(format_args!("the aggregate \"{name}\" on a list"))),
    }
}

/// The elements as one text, which is NULL if there is none to join.
pub(super) fn joined(list: &Operand, separator: Operand) -> Result<Expr> {
    let empty = Expr::literal(Value::List([].into()), Type::list(Type::Null));
    let list = crate::build::call("nullif", vec![list.clone(), empty.into()])?;
    crate::build::call("array_to_string", vec![list.into(), separator])
}
