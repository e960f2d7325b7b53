//! The names that DuckDB gives to unnamed columns: the expression, written back in its own style.
//!
//! Rare syntax, and the clauses of a subquery past its `WHERE`, are written as sqlparser writes them.

use std::fmt::{self, Display, Formatter};

use everview_expr::Type;
use recursive::recursive;
use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CastKind, FunctionArg, FunctionArgExpr,
    FunctionArgumentClause, FunctionArguments, Ident, InTarget, SelectItem, SetExpr, Subscript,
    UnaryOperator,
};

use crate::expressions::{date_part, keyword_call};
use crate::keywords::is_keyword;
use crate::literals::{interval_function, signed_number, string};
use crate::rewrites::{exclusion, numbered};
use crate::syntax::{chain, key, opposite, unparenthesized};

pub(crate) fn default_name(expr: &ast::Expr) -> String {
    Name(expr).to_string()
}

struct Name<'a>(&'a ast::Expr);

impl Display for Name<'_> {
    #[recursive]
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        use ast::Expr as E;
        let expr = unparenthesized(self.0);
        if let Some((digits, negative)) = signed_number(expr) {
            return write!(f, "{}{digits}", if negative { "-" } else { "" });
        }
        let not = |negated: &bool| if *negated { ("(NOT ", ")") } else { ("", "") };
        let bang = |negated: &bool| if *negated { "!" } else { "" };
        match expr {
            E::Identifier(name) if numbered(name).is_some() => f.write_str(&name.value),
            E::Identifier(name) => f.write_str(&quoted(&name.value)),
            E::CompoundIdentifier(parts) => {
                f.write_str(&Vec::from_iter(parts.iter().map(|part| quoted(&part.value))).join("."))
            }
            E::Value(value) => match string(&value.value) {
                Some(text) => write!(f, "'{}'", text.replace('\'', "''")),
                None => value.fmt(f),
            },
            E::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => {
                write!(f, "({})", joined(chain(expr, op), &format!(" {op} ")))
            }
            E::BinaryOp { left, op: BinaryOperator::PGRegexMatch, right } => {
                write!(f, "regexp_matches({}, {})", Name(left), Name(right))
            }
            E::BinaryOp { left, op: BinaryOperator::PGRegexNotMatch, right } => {
                write!(f, "(NOT regexp_matches({}, {}))", Name(left), Name(right))
            }
            E::BinaryOp { left, op: BinaryOperator::Custom(op), right } if op.ends_with("IN") => {
                let (open, close) = not(&(op != "IN"));
                write!(f, "{open}contains({}, {}){close}", Name(right), Name(left))
            }
            E::BinaryOp { left, op, right } => {
                write!(f, "({} {} {})", Name(left), symbol(op), Name(right))
            }
            E::UnaryOp { op: UnaryOperator::Not, expr } => write!(f, "(NOT {})", Name(expr)),
            E::UnaryOp { op: UnaryOperator::PGPostfixFactorial, expr } => {
                call(f, "factorial", [&**expr])
            }
            E::UnaryOp { op, expr } => write!(f, "({op}({}))", Name(expr)),
            E::IsNull(expr) | E::IsUnknown(expr) => write!(f, "({} IS NULL)", Name(expr)),
            E::IsNotNull(expr) | E::IsNotUnknown(expr) => write!(f, "({} IS NOT NULL)", Name(expr)),
            E::IsTrue(expr) => {
                write!(f, "(CAST({} AS BOOLEAN) IS NOT DISTINCT FROM true)", Name(expr))
            }
            E::IsNotTrue(expr) => {
                write!(f, "(CAST({} AS BOOLEAN) IS DISTINCT FROM true)", Name(expr))
            }
            E::IsFalse(expr) => {
                write!(f, "(CAST({} AS BOOLEAN) IS NOT DISTINCT FROM false)", Name(expr))
            }
            E::IsNotFalse(expr) => {
                write!(f, "(CAST({} AS BOOLEAN) IS DISTINCT FROM false)", Name(expr))
            }
            E::IsDistinctFrom(left, right) => {
                write!(f, "({} IS DISTINCT FROM {})", Name(left), Name(right))
            }
            E::IsNotDistinctFrom(left, right) => {
                write!(f, "({} IS NOT DISTINCT FROM {})", Name(left), Name(right))
            }
            E::Between { expr, negated, low, high } => {
                let (open, close) = not(negated);
                write!(f, "{open}({} BETWEEN {} AND {}){close}", Name(expr), Name(low), Name(high))
            }
            E::In { expr, target: InTarget::List(list), negated, .. } => {
                let (open, close) = not(negated);
                write!(f, "{open}({} IN ({})){close}", Name(expr), joined(list, ", "))
            }
            E::In { expr, target: InTarget::Subquery(query), negated, .. } => {
                let (open, close) = not(negated);
                write!(f, "{open}({} = ANY({})){close}", Name(expr), subquery(query))
            }
            E::AnyOp { left, compare_op, right, .. } => {
                write!(f, "({} {} ANY{})", Name(left), symbol(compare_op), quantified(right))
            }
            E::AllOp { left, compare_op, right } => write!(
                f,
                "(NOT ({} {} ANY{}))",
                Name(left),
                symbol(&opposite(compare_op)),
                quantified(right)
            ),
            E::Exists { subquery: query, negated: false } => {
                write!(f, "EXISTS({})", subquery(query))
            }
            E::Subquery(query) => write!(f, "({})", subquery(query)),
            E::Like { negated, expr, pattern, escape_char: None, .. } => {
                write!(f, "({} {}~~ {})", Name(expr), bang(negated), Name(pattern))
            }
            E::ILike { negated, expr, pattern, escape_char: None, .. } => {
                write!(f, "({} {}~~* {})", Name(expr), bang(negated), Name(pattern))
            }
            E::Like { negated: false, expr, pattern, escape_char: Some(escape), .. } => {
                call(f, "like_escape", [&**expr, pattern, escape])
            }
            E::ILike { negated: false, expr, pattern, escape_char: Some(escape), .. } => {
                call(f, "ilike_escape", [&**expr, pattern, escape])
            }
            E::SimilarTo { negated, expr, pattern, .. } => {
                let (open, close) = not(negated);
                write!(f, "{open}regexp_full_match({}, {}){close}", Name(expr), Name(pattern))
            }
            E::Case { operand, conditions, else_result, .. } => {
                f.write_str("CASE ")?;
                for ast::CaseWhen { condition, result } in conditions {
                    match operand {
                        Some(operand) => {
                            write!(f, " WHEN (({} = {}))", Name(operand), Name(condition))?
                        }
                        None => write!(f, " WHEN ({})", Name(condition))?,
                    }
                    write!(f, " THEN ({})", Name(result))?;
                }
                write!(
                    f,
                    " ELSE {} END",
                    else_result.as_deref().map_or("NULL".into(), default_name)
                )
            }
            E::Cast { kind, expr, data_type, .. } => {
                let cast = if *kind == CastKind::TryCast { "TRY_CAST" } else { "CAST" };
                write!(f, "{cast}({} AS {})", Name(expr), type_name(data_type))
            }
            E::TypedString(typed) => {
                write!(f, "CAST({} AS {})", typed.value, type_name(&typed.data_type))
            }
            E::Interval(ast::Interval { value, leading_field, .. }) => match leading_field
                .as_ref()
                .map(interval_function)
            {
                Some(Ok((function, Type::Float64))) => {
                    write!(f, "{function}(CAST({} AS DOUBLE))", Name(value))
                }
                Some(Ok((function, ty))) => {
                    write!(f, "{function}(CAST(trunc(CAST({} AS DOUBLE)) AS {ty}))", Name(value))
                }
                _ => write!(f, "CAST({} AS INTERVAL)", Name(value)),
            },
            E::Extract { field, expr, .. } => {
                write!(f, "date_part('{}', {})", date_part(field), Name(expr))
            }
            E::Ceil { expr, .. } => call(f, "ceil", [&**expr]),
            E::Floor { expr, .. } => call(f, "floor", [&**expr]),
            E::Position { expr, r#in } => call(f, "position", [&**r#in, expr]),
            E::Tuple(fields) => call(f, "row", fields),
            E::Array(ast::Array { elem, named: false }) => call(f, "list_value", elem),
            E::Array(ast::Array { elem, named: true }) => {
                write!(f, "(ARRAY[{}])", joined(elem, ", "))
            }
            E::Map(ast::Map { entries }) => {
                let keys = joined(entries.iter().map(|entry| &*entry.key), ", ");
                let values = joined(entries.iter().map(|entry| &*entry.value), ", ");
                write!(f, "\"map\"(list_value({keys}), list_value({values}))")
            }
            E::Lambda(ast::LambdaFunction { params, body, .. }) => {
                let names = Vec::from_iter(params.iter().map(|it| quoted(&it.name.value)));
                write!(f, "(lambda {}: {})", names.join(", "), Name(body))
            }
            E::Dictionary(fields) => {
                let fields = fields.iter().map(|field| named_argument(&field.key, &field.value));
                write!(f, "struct_pack({})", Vec::from_iter(fields).join(", "))
            }
            E::CompoundFieldAccess { root, access_chain } => {
                f.write_str(&accessed(root, access_chain))
            }
            E::Function(function) => Method(None, function).fmt(f),
            _ => match keyword_call(expr) {
                Some((function, args)) => call(f, function, args),
                None => expr.fmt(f),
            },
        }
    }
}

fn quantified(operand: &ast::Expr) -> String {
    match unparenthesized(operand) {
        ast::Expr::Subquery(_) => default_name(operand),
        list => format!("(SELECT unnest({}))", Name(list)),
    }
}

fn named_argument(name: &Ident, value: &ast::Expr) -> String {
    format!("{} := {}", quoted(&name.value), Name(value))
}

/// A method of a column is written as a method, and one of any other value as a function.
fn accessed(root: &ast::Expr, chain: &[AccessExpr]) -> String {
    let (mut text, mut is_column) = (default_name(root), matches!(root, ast::Expr::Identifier(_)));
    let bound = |bound: &Option<ast::Expr>| bound.as_ref().map_or(String::new(), default_name);
    for access in chain {
        text = match access {
            AccessExpr::Dot(ast::Expr::Function(method)) if !is_column => {
                Method(Some(text), method).to_string()
            }
            AccessExpr::Dot(field) if is_column => format!("{text}.{}", Name(field)),
            AccessExpr::Dot(field) => format!("({text}).{}", Name(field)),
            AccessExpr::Subscript(Subscript::Index { index }) => format!("{text}[{}]", Name(index)),
            AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride }) => {
                let stride = stride.as_ref().map_or(String::new(), |it| format!(":{}", Name(it)));
                format!("{text}[{}:{}{stride}]", bound(lower_bound), bound(upper_bound))
            }
        };
        is_column &= matches!(access, AccessExpr::Dot(ast::Expr::Identifier(_)));
    }
    text
}

/// A call, with the name of its receiver if it has one.
struct Method<'a>(Option<String>, &'a ast::Function);

impl Display for Method<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_function(f, self.0.clone(), self.1)
    }
}

fn write_function(
    f: &mut Formatter<'_>,
    receiver: Option<String>,
    function: &ast::Function,
) -> fmt::Result {
    if function.args == FunctionArguments::None {
        // `CURRENT_DATE` and its kin keep their spelling, as a column's name does.
        return function.name.fmt(f);
    }
    let mut path = Vec::from_iter(function.name.0.iter().filter_map(|part| part.as_ident()));
    let name = path.pop().map_or(String::new(), |name| key(&name.value));
    path.iter().try_for_each(|part| write!(f, "{}.", quoted(&part.value)))?;
    let FunctionArguments::List(list) = &function.args else {
        return write!(f, "{name}{}", function.args);
    };
    let args = list.args.iter().filter_map(|arg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(default_name(expr)),
        FunctionArg::Named { name, arg: FunctionArgExpr::Expr(expr), .. } => {
            Some(named_argument(name, expr))
        }
        _ => None,
    });
    let args = Vec::from_iter(receiver.into_iter().chain(args));
    let name = match name.as_str() {
        "first" | "last" if function.over.is_some() => format!("{name}_value"),
        "count" if args.is_empty() && function.over.is_none() => "count_star".into(),
        "coalesce" | "ifnull" => "COALESCE".into(),
        "grouping" | "grouping_id" => "GROUPING".into(),
        "try" => "TRY".into(),
        "percentile_cont" => "quantile_cont".into(),
        "percentile_disc" => "quantile_disc".into(),
        name => quoted(name),
    };
    let distinct = if list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct) {
        "DISTINCT "
    } else {
        ""
    };
    let order = list.clauses.iter().flat_map(|clause| match clause {
        FunctionArgumentClause::OrderBy(keys) => &keys[..],
        _ => &[],
    });
    let ignore = FunctionArgumentClause::IgnoreOrRespectNulls(ast::NullTreatment::IgnoreNulls);
    let nulls = if list.clauses.contains(&ignore) { " IGNORE NULLS" } else { "" };
    match (args.join(", "), sort_keys(order.chain(&function.within_group))) {
        (args, order) if order.is_empty() => write!(f, "{name}({distinct}{args}{nulls})")?,
        (args, order) if args.is_empty() && function.over.is_none() => {
            write!(f, "{name}() WITHIN GROUP ( ORDER BY {order})")?
        }
        (args, order) => write!(f, "{name}({distinct}{args} ORDER BY {order}{nulls})")?,
    }
    function.filter.iter().try_for_each(|filter| write!(f, " FILTER (WHERE {})", Name(filter)))?;
    match &function.over {
        Some(ast::WindowType::WindowSpec(spec)) => write!(f, " OVER ({})", window(spec)),
        _ => Ok(()),
    }
}

fn sort_keys<'a>(keys: impl Iterator<Item = &'a ast::OrderByExpr>) -> String {
    Vec::from_iter(keys.map(|key| format!("{}{}", Name(&key.expr), key.options))).join(", ")
}

fn window(spec: &ast::WindowSpec) -> String {
    use ast::WindowFrameBound::*;
    let bound = |bound: &ast::WindowFrameBound| match bound {
        Preceding(Some(offset)) => format!("{} PRECEDING", Name(offset)),
        Following(Some(offset)) => format!("{} FOLLOWING", Name(offset)),
        keywords => keywords.to_string(),
    };
    let frame =
        spec.window_frame.as_ref().map(|ast::WindowFrame { units, start_bound, end_bound }| {
            let end = end_bound.as_ref().unwrap_or(&CurrentRow);
            format!("{units} BETWEEN {} AND {}", bound(start_bound), bound(end))
        });
    let excluded = spec.partition_by.iter().find_map(exclusion).filter(|&it| it != "NO OTHERS");
    let is_default = |frame: &String| {
        excluded.is_none() && frame == "RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW"
    };
    let partition = spec.partition_by.iter().filter(|key| exclusion(key).is_none());
    let clauses = [
        ("PARTITION BY ", joined(partition, ", ")),
        ("ORDER BY ", sort_keys(spec.order_by.iter())),
        ("", frame.filter(|frame| !is_default(frame)).unwrap_or_default()),
        ("EXCLUDE ", excluded.unwrap_or_default().to_owned()),
    ];
    let written = clauses.into_iter().filter(|(_, text)| !text.is_empty());
    Vec::from_iter(written.map(|(keyword, text)| format!("{keyword}{text}"))).join(" ")
}

fn subquery(query: &ast::Query) -> String {
    let (SetExpr::Select(select), None, None, None, None) =
        (&*query.body, &query.with, &query.order_by, &query.limit_clause, &query.fetch)
    else {
        return query.to_string();
    };
    let is_grouped =
        !matches!(&select.group_by, ast::GroupByExpr::Expressions(keys, _) if keys.is_empty());
    if is_grouped
        || select.having.is_some()
        || select.distinct.is_some()
        || select.projection.is_empty()
    {
        return query.to_string();
    }
    let items = select.projection.iter().map(|item| match item {
        SelectItem::UnnamedExpr(expr) => default_name(expr),
        SelectItem::ExprWithAlias { expr, alias } => {
            format!("{} AS {}", Name(expr), quoted(&alias.value))
        }
        wildcard => wildcard.to_string(),
    });
    let mut text = format!("SELECT {}", Vec::from_iter(items).join(", "));
    if !select.from.is_empty() {
        text += &format!(" FROM {}", Vec::from_iter(select.from.iter().map(table)).join(", "));
    }
    text.extend(select.selection.iter().map(|condition| format!(" WHERE {}", Name(condition))));
    text
}

fn table(table: &ast::TableWithJoins) -> String {
    match &table.relation {
        ast::TableFactor::Table { name, alias: Some(alias), args: None, .. }
            if table.joins.is_empty() && !alias.explicit =>
        {
            format!("{name} AS {alias}")
        }
        _ => table.to_string(),
    }
}

fn call<'a>(
    f: &mut Formatter<'_>,
    function: &str,
    args: impl IntoIterator<Item = &'a ast::Expr>,
) -> fmt::Result {
    write!(f, "{}({})", quoted(function), joined(args, ", "))
}

fn joined<'a>(exprs: impl IntoIterator<Item = &'a ast::Expr>, separator: &str) -> String {
    Vec::from_iter(exprs.into_iter().map(default_name)).join(separator)
}

fn symbol(op: &BinaryOperator) -> String {
    if *op == BinaryOperator::NotEq { "!=".into() } else { op.to_string() }
}

/// `name` as SQL must spell it: in quotes, unless it is a plain word.
pub fn quoted(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain && !is_keyword(name) {
        return name.to_owned();
    }
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn type_name(ty: &ast::DataType) -> String {
    let name = ty.to_string().replace(',', ", ").replace("NUMERIC", "DECIMAL");
    match name.as_str() {
        "INT" => "INTEGER".into(),
        "REAL" => "FLOAT".into(),
        "DOUBLE PRECISION" => "DOUBLE".into(),
        _ => name,
    }
}
