//! Readings of the syntax tree that need no names resolved: positions, chains and refusals.

use std::ops::ControlFlow;

use everview_expr::{Comparison, Error, Position, Result};
use sqlparser::ast::{self, BinaryOperator, Ident, ObjectName, Visit, Visitor};
use sqlparser::tokenizer::{Location, Span};

pub(crate) fn position(location: Location) -> Position {
    Position::new(location.line as usize, location.column as usize)
}

/// Places `error` at the first name or literal of `node`, unless it already has a position.
pub(crate) fn place(error: Error, node: &impl Visit) -> Error {
    struct First;
    fn found(span: Span) -> ControlFlow<Position> {
        if span.start.line == 0 {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(position(span.start))
        }
    }
    impl Visitor for First {
        type Break = Position;
        fn pre_visit_ident(&mut self, ident: &Ident) -> ControlFlow<Position> {
            found(ident.span)
        }
        fn pre_visit_value(&mut self, value: &ast::ValueWithSpan) -> ControlFlow<Position> {
            found(value.span)
        }
    }
    match error.position().or_else(|| node.visit(&mut First).break_value()) {
        Some(position) => error.at(position),
        None => error,
    }
}

/// [`place`] for results.
pub(crate) trait Placed {
    fn at(self, node: &impl Visit) -> Self;
}

impl<T> Placed for Result<T> {
    fn at(self, node: &impl Visit) -> Self {
        self.map_err(|error| place(error, node))
    }
}

/// Refuses the first of the named constructs that is present.
pub(crate) fn refuse(constructs: &[(bool, &str)]) -> Result<()> {
    match constructs.iter().find(|(present, _)| *present) {
        Some((_, construct)) => Err(Error::unsupported(construct)),
        None => Ok(()),
    }
}

/// Refuses a construct that has no name of its own here, by quoting its start.
pub(crate) fn unsupported(kind: &str, node: &(impl Visit + ToString)) -> Error {
    const SHOWN_CHARS: usize = 60;
    let text = node.to_string();
    let shown: String = text.chars().take(SHOWN_CHARS).collect();
    let cut = if shown.len() < text.len() { "…" } else { "" };
    place(Error::unsupported(format!("the {kind} \"{shown}{cut}\"")), node)
}

/// The form in which identifiers are compared.
pub(crate) fn key(name: &str) -> String {
    name.to_lowercase()
}

pub(crate) fn parts(name: &ObjectName) -> Result<Vec<&Ident>> {
    name.0.iter().map(|part| part.as_ident().ok_or_else(|| unsupported("name", name))).collect()
}

/// The last part of a table's or function's name. Only the default schema may come before it.
pub(crate) fn object<'a>(parts: &[&'a Ident]) -> Result<&'a Ident> {
    let (last, prefix) = parts.split_last().ok_or_else(|| Error::internal("empty name"))?;
    if is_default_schema(prefix.iter().copied()) {
        return Ok(last);
    }
    let schema = Vec::from_iter(prefix.iter().map(|part| key(&part.value))).join(".");
    Err(place(Error::plan(format!("schema \"{schema}\" does not exist")), parts[0]))
}

pub(crate) fn is_default_schema<'a>(parts: impl IntoIterator<Item = &'a Ident>) -> bool {
    let schema = Vec::from_iter(parts.into_iter().map(|part| key(&part.value))).join(".");
    matches!(schema.as_str(), "" | "main" | "memory" | "memory.main")
}

pub(crate) fn object_name(name: &ObjectName) -> Result<&Ident> {
    object(&parts(name)?)
}

/// A column's name, where it cannot be qualified.
pub(crate) fn bare_name(name: &ObjectName) -> Result<&Ident> {
    match parts(name)?[..] {
        [name] => Ok(name),
        _ => Err(place(Error::plan(format!("column name {name} cannot be qualified here")), name)),
    }
}

pub(crate) fn unparenthesized(mut expr: &ast::Expr) -> &ast::Expr {
    while let ast::Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

/// The parts of a name such as `table.column`.
pub(crate) fn column_path(expr: &ast::Expr) -> Option<&[Ident]> {
    match unparenthesized(expr) {
        ast::Expr::Identifier(name) => Some(std::slice::from_ref(name)),
        ast::Expr::CompoundIdentifier(parts) => Some(parts),
        _ => None,
    }
}

/// An expression without its alias, and that alias.
pub(crate) fn named(expr: &ast::Expr) -> (&ast::Expr, Option<&Ident>) {
    match expr {
        ast::Expr::Named { expr, name } => (expr, Some(name)),
        expr => (expr, None),
    }
}

/// The operands, in order, of a chain of `AND` or of `OR`.
pub(crate) fn chain<'a>(expr: &'a ast::Expr, link: &BinaryOperator) -> Vec<&'a ast::Expr> {
    let (mut pending, mut operands) = (vec![expr], Vec::new());
    while let Some(expr) = pending.pop() {
        match unparenthesized(expr) {
            ast::Expr::BinaryOp { left, op, right } if op == link => {
                pending.extend([&**right, &**left])
            }
            operand => operands.push(operand),
        }
    }
    operands
}

pub(crate) fn comparison(op: &BinaryOperator) -> Option<Comparison> {
    Some(match op {
        BinaryOperator::Eq => Comparison::Eq,
        BinaryOperator::NotEq => Comparison::NotEq,
        BinaryOperator::Lt => Comparison::Lt,
        BinaryOperator::LtEq => Comparison::LtEq,
        BinaryOperator::Gt => Comparison::Gt,
        BinaryOperator::GtEq => Comparison::GtEq,
        _ => return None,
    })
}

/// The comparison that is true where this one is false.
pub(crate) fn opposite(op: &BinaryOperator) -> BinaryOperator {
    use BinaryOperator::*;
    match op {
        Eq => NotEq,
        NotEq => Eq,
        Lt => GtEq,
        LtEq => Gt,
        Gt => LtEq,
        GtEq => Lt,
        other => other.clone(),
    }
}

/// Whether a call has nothing but a name and a list of arguments.
pub(crate) fn is_plain(function: &ast::Function) -> bool {
    matches!(&function.args, ast::FunctionArguments::List(list)
        if list.duplicate_treatment.is_none() && list.clauses.is_empty())
        && function.parameters == ast::FunctionArguments::None
        && function.filter.is_none()
        && function.over.is_none()
        && function.null_treatment.is_none()
        && function.within_group.is_empty()
}

/// The name and plain arguments of a call that has nothing else, such as `rollup(a, b)`.
pub(crate) fn plain_call(expr: &ast::Expr) -> Option<(String, Vec<&ast::Expr>)> {
    let ast::Expr::Function(function) = expr else { return None };
    let ast::FunctionArguments::List(list) = &function.args else { return None };
    let args = list.args.iter().map(|arg| match arg {
        ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    Some((
        key(&function.name.to_string()),
        args.collect::<Option<_>>().filter(|_| is_plain(function))?,
    ))
}

/// The fields of `(a, b)` or `row(a, b)`.
pub(crate) fn row(expr: &ast::Expr) -> Option<Vec<&ast::Expr>> {
    match unparenthesized(expr) {
        ast::Expr::Tuple(fields) => Some(fields.iter().collect()),
        call => plain_call(call).filter(|(name, _)| name == "row").map(|(_, fields)| fields),
    }
}

/// Whether this is the keyword `DEFAULT`, which sqlparser reads as a column.
pub(crate) fn is_default(expr: &ast::Expr) -> bool {
    matches!(expr, ast::Expr::Identifier(name)
        if name.quote_style.is_none() && name.value.eq_ignore_ascii_case("default"))
}
