//! Tests through the public interface, on expressions in a prefix notation: `(+ a '1.5'::double)`.

mod calls;
mod evaluation;
mod interchange;
mod semantics;
mod simplification;

use std::iter::Peekable;

use crate::{Comparison, Expr, Operand, Result, Type, Value, build, constant};

/// The columns that an expression may name, in order.
const COLUMNS: [(&str, Type); 4] =
    [("a", Type::Int32), ("b", Type::Int32), ("s", Type::Text), ("d", Type::Date)];

fn expr(text: &str) -> Expr {
    try_expr(text).unwrap()
}

fn try_expr(text: &str) -> Result<Expr> {
    let tokens = regex::Regex::new(r"'[^']*'|[()]|::[\w\[\],]+|[^\s():]+").unwrap();
    Ok(operand(&mut tokens.find_iter(text).map(|token| token.as_str()).peekable())?.expr)
}

/// The type and value of a constant expression, or `error`.
fn outcome(text: &str) -> String {
    let shown = |expr: Expr| Ok(format!("{} {}", expr.ty(), constant(&expr)?.display(expr.ty())));
    try_expr(text).and_then(shown).unwrap_or_else(|_| "error".into())
}

fn operand<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>) -> Result<Operand> {
    let literal = |value, ty| Operand { expr: Expr::literal(value, ty), literal: true };
    let mut result = match tokens.next().unwrap() {
        "(" => {
            let (name, mut args) = (tokens.next().unwrap(), Vec::new());
            while tokens.next_if_eq(&")").is_none() {
                args.push(operand(tokens)?);
            }
            apply(name, args)?.into()
        }
        "null" => Expr::null(Type::Null).into(),
        text if text.starts_with('\'') => {
            literal(Value::Text(text.trim_matches('\'').into()), Type::Text)
        }
        name => match COLUMNS.iter().position(|column| column.0 == name) {
            Some(index) => Expr::column(index, COLUMNS[index].1.clone()).into(),
            None => literal(Value::Int(name.parse().unwrap()), Type::Int32),
        },
    };
    while let Some(cast) = tokens.next_if(|token| token.starts_with("::")) {
        let ty = Type::parse(&cast[2..].replace('[', "(").replace(']', ")"))?;
        result = build::cast(result.expr, &ty)?.into();
    }
    Ok(result)
}

fn apply(name: &str, mut args: Vec<Operand>) -> Result<Expr> {
    use Comparison::*;
    let comparison = [Eq, NotEq, Lt, LtEq, Gt, GtEq].into_iter().find(|it| it.symbol() == name);
    match (name, comparison) {
        (_, Some(comparison)) => build::compare(comparison, args.remove(0), args.remove(0)),
        ("same", _) => build::compare(NotDistinct, args.remove(0), args.remove(0)),
        ("identical", _) => build::compare(Identical, args.remove(0), args.remove(0)),
        ("normalize", _) => Ok(args[0].expr.normalized()),
        ("and", _) => build::and(args),
        ("or", _) => build::or(args),
        ("not", _) => build::not(args.remove(0)),
        ("null?", _) => build::is_null(args.remove(0)),
        ("in", _) => build::in_list(args.remove(0), args),
        _ => build::call(name, args),
    }
}
