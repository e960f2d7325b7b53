//! The constructors of expressions that both front ends call. They check types and add the casts
//! that DuckDB would, so SQL and dataframes agree on results and on errors.

pub use crate::coerce::{column_type, common_type, comparison_type};
use crate::coerce::{folded_type, incomparable, pair_type};
pub use crate::functions::structs::{field, struct_pack};
use crate::functions::{self, general};
use crate::simplify::folded;
use crate::{Comparison, Error, Expr, Op, Operand, Result, Type, Value};

/// A call of the function or operator that DuckDB knows as `name`.
pub fn call(name: &str, args: Vec<Operand>) -> Result<Expr> {
    let name = name.to_ascii_lowercase();
    if let Some(function) = functions::named(&name) {
        return function.bind(&args);
    }
    Err(general::refusal(&name).unwrap_or_else(|| {
        Error::plan(format!("function \"{name}\" does not exist"))
            .suggesting(&name, function_names())
    }))
}

/// Whether [`call`] knows `name`, if only to say why it is refused.
pub fn is_function(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    functions::named(&name).is_some() || general::refusal(&name).is_some()
}

/// The names and aliases of all functions and operators.
pub fn function_names<'a>() -> impl Iterator<Item = &'a str> {
    let names = crate::functions().flat_map(|(_, function)| function.names());
    names.map(|name| -> &'a str { name })
}

/// A comparison of two operands, in the type that holds both.
pub fn compare(comparison: Comparison, left: Operand, right: Operand) -> Result<Expr> {
    let orders = comparison != comparison.swapped();
    if orders && pair_type(&left, &right).is_none() {
        return Err(incomparable(&left, &right));
    }
    let ty = comparison_type(&left, &right)?;
    let args = vec![cast(left.expr, &ty)?, cast(right.expr, &ty)?];
    Ok(Expr::new(Op::Compare(comparison), args, Type::Bool))
}

/// The conjunction of `operands`, which is true if there are none.
pub fn and(operands: Vec<Operand>) -> Result<Expr> {
    connective(Op::And, operands)
}

/// The disjunction of `operands`, which is false if there are none.
pub fn or(operands: Vec<Operand>) -> Result<Expr> {
    connective(Op::Or, operands)
}

fn connective(op: Op, operands: Vec<Operand>) -> Result<Expr> {
    let mut args = operands.into_iter().map(predicate).collect::<Result<Vec<_>>>()?;
    Ok(match args.len() {
        0 => Expr::boolean(matches!(op, Op::And)),
        1 => args.remove(0),
        _ => Expr::new(op, args, Type::Bool),
    })
}

/// `NOT operand`.
pub fn not(operand: Operand) -> Result<Expr> {
    Ok(Expr::new(Op::Not, vec![predicate(operand)?], Type::Bool))
}

/// `operand IS NULL`.
pub fn is_null(operand: Operand) -> Result<Expr> {
    Ok(Expr::new(Op::IsNull, vec![operand.expr], Type::Bool))
}

/// `operand IN (list)`. Members that are not constants become comparisons.
pub fn in_list(operand: Operand, list: Vec<Operand>) -> Result<Expr> {
    let ty = folded_type(std::iter::once(&operand).chain(&list), comparison_type)?;
    let needle = cast(operand.expr, &ty)?;
    let (mut args, mut tests) = (vec![needle.clone()], Vec::new());
    for member in list {
        let member = cast(member.expr, &ty)?;
        if member.as_literal().is_some() {
            args.push(member);
        } else {
            tests.push(compare(Comparison::Eq, needle.clone().into(), member.into())?.into());
        }
    }
    if args.len() > 1 {
        tests.push(Expr::new(Op::InList, args, Type::Bool).into());
    }
    or(tests)
}

/// `CASE WHEN … THEN … ELSE otherwise END`.
pub fn case(branches: Vec<(Operand, Operand)>, otherwise: Option<Operand>) -> Result<Expr> {
    let otherwise = otherwise.unwrap_or_else(|| Expr::null(Type::Null).into());
    let results = std::iter::once(&otherwise).chain(branches.iter().map(|(_, then)| then));
    let ty = common_type(&results.cloned().collect::<Vec<_>>())?;
    let mut args = Vec::with_capacity(2 * branches.len() + 1);
    for (when, then) in branches {
        args.extend([predicate(when)?, cast(then.expr, &ty)?]);
    }
    args.push(cast(otherwise.expr, &ty)?);
    Ok(Expr::new(Op::Case, args, ty))
}

/// `CAST(expr AS ty)`. The cast of a literal is a literal, unless it fails.
pub fn cast(expr: Expr, ty: &Type) -> Result<Expr> {
    Ok(match expr.as_literal() {
        _ if expr.ty() == ty => expr,
        Some(Value::Null) => Expr::null(ty.clone()),
        _ => folded(Expr::new(Op::Cast, vec![expr], ty.clone())),
    })
}

/// `TRY_CAST(expr AS ty)`: NULL where the cast fails. It still fails where `expr` does.
pub fn try_cast(expr: Expr, ty: &Type) -> Result<Expr> {
    if !crate::cast::can_fail(expr.ty(), ty) {
        return cast(expr, ty);
    }
    if ty.is_nested() {
        return Ok(functions::node("try_cast", vec![expr], ty.clone()));
    }
    let converted = Expr::new(Op::Try, vec![cast(expr.clone(), ty)?], ty.clone());
    if !expr.can_fail() {
        return Ok(converted);
    }
    let args = vec![is_null(expr.into())?, Expr::null(ty.clone()), converted];
    Ok(Expr::new(Op::Case, args, ty.clone()))
}

/// `base[index]`, for a list, text, struct, map or JSON value.
pub fn subscript(base: Expr, index: Operand) -> Result<Expr> {
    let name = match base.ty() {
        Type::Struct(_) => "struct_extract",
        Type::Map(_) => "map_extract_value",
        Type::Json => "json_extract",
        _ => "list_extract",
    };
    call(name, vec![base.into(), index])
}

/// Whether the second argument of the function `name` is a lambda, so that [`lambda`] builds it.
pub fn takes_lambda(name: &str) -> bool {
    let function = functions::named(&name.to_ascii_lowercase());
    function.is_some_and(|it| matches!(it.name(), "list_transform" | "list_filter"))
}

/// What stands for the element and its position in a lambda over `list`. `depth` is the number of
/// lambdas around this one.
pub fn lambda_parameters(list: &Expr, depth: usize) -> Result<[Expr; 2]> {
    let element = match list.ty() {
        Type::List(element) => Type::clone(element),
        Type::Null => Type::Null,
        other => return Err(Error::plan(format!("a lambda needs a list, not {other}"))),
    };
    let parameter = |number, ty| Expr::new(Op::Parameter(number), Vec::new(), ty);
    Ok([parameter(2 * depth, element), parameter(2 * depth + 1, Type::Int64)])
}

/// `name(list, lambda …: body)`, where `body` uses the [`lambda_parameters`] of the same `depth`.
pub fn lambda(name: &str, list: Expr, depth: usize, body: Operand) -> Result<Expr> {
    let [element, _] = lambda_parameters(&list, depth)?;
    let list = cast(list, &Type::list(element.ty().clone()))?;
    let transform = |body: Expr| {
        let ty = Type::list(body.ty().clone()).within_limits()?;
        Ok(Expr::new(Op::Transform(2 * depth), vec![list.clone(), body], ty))
    };
    match functions::named(&name.to_ascii_lowercase()).map(crate::Function::name) {
        Some("list_transform") => transform(body.expr),
        Some("list_filter") => {
            let keep = compare(
                Comparison::NotDistinct,
                predicate(body)?.into(),
                Expr::boolean(true).into(),
            )?;
            call("list_where", vec![list.clone().into(), transform(keep)?.into()])
        }
        _ => Err(Error::plan(format!("function \"{name}\" does not take a lambda"))),
    }
}

/// `operand` as a condition.
pub fn predicate(operand: Operand) -> Result<Expr> {
    match operand.ty() {
        Type::Bool | Type::Null | Type::Text | Type::Json => cast(operand.expr, &Type::Bool),
        ty if ty.is_numeric() => cast(operand.expr, &Type::Bool),
        ty => Err(Error::plan(format!("a condition must be BOOLEAN, not {ty}"))),
    }
}

/// An expression of type `ty` that fails with `message` on every row that reaches it.
pub fn fail(message: &str, ty: Type) -> Expr {
    functions::node("error", vec![Expr::literal(Value::Text(message.into()), Type::Text)], ty)
}
