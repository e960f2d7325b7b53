//! Scalar expressions, bound over the slots of the innermost frame.

use everview_expr::{Comparison, Error, Expr, Operand, Result, Type, build};
use recursive::recursive;
use sqlparser::ast::{
    self, BinaryOperator, CastKind, CeilFloorKind, DateTimeField, TrimWhereField, UnaryOperator,
};

use crate::binder::Binder;
use crate::literals::{self, data_type, number, signed_number};
use crate::syntax::{Placed, chain, comparison, key, refuse, unparenthesized, unsupported};

/// Chains of `AND` and of `OR` are flat, and count once however long they are.
pub(crate) const MAX_DEPTH: usize = 5_000;
/// Aliases and `BETWEEN` repeat their operands, so a short text can mean a huge expression.
const MAX_SIZE: usize = 2_000_000;

impl Binder<'_> {
    #[recursive]
    pub fn expr(&mut self, expr: &ast::Expr) -> Result<Operand> {
        if self.depth >= MAX_DEPTH {
            return Err(too_deep());
        }
        self.depth += 1;
        let bound = self.operand(unparenthesized(expr));
        self.depth -= 1;
        match bound {
            Ok(bound) if bound.expr.size() > MAX_SIZE => {
                Err(Error::limit(format!("an expression has more than {MAX_SIZE} terms"))).at(expr)
            }
            bound => bound.at(expr),
        }
    }

    pub fn exprs<'e>(
        &mut self,
        exprs: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Result<Vec<Operand>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    pub fn predicate(&mut self, expr: &ast::Expr) -> Result<Expr> {
        build::predicate(self.expr(expr)?).at(expr)
    }

    fn operand(&mut self, expr: &ast::Expr) -> Result<Operand> {
        if let Some((digits, negative)) = signed_number(expr) {
            return number(digits, negative);
        }
        match expr {
            ast::Expr::Identifier(name) => self.column(std::slice::from_ref(name)),
            ast::Expr::CompoundIdentifier(parts) => self.column(parts),
            ast::Expr::Value(value) => self.value(value),
            _ => self.operation(expr).map(Operand::from),
        }
    }

    fn operation(&mut self, expr: &ast::Expr) -> Result<Expr> {
        use ast::Expr as E;
        const PLAIN: CeilFloorKind = CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
        match expr {
            E::BinaryOp { op: op @ BinaryOperator::And, .. } => {
                build::and(self.exprs(chain(expr, op))?)
            }
            E::BinaryOp { op: op @ BinaryOperator::Or, .. } => {
                build::or(self.exprs(chain(expr, op))?)
            }
            E::BinaryOp { left, op, right } => self.binary(left, op, right),
            E::UnaryOp { op: UnaryOperator::Not, expr } => build::not(self.expr(expr)?),
            E::UnaryOp { op: UnaryOperator::PGAbs, expr } => self.apply("abs", [&**expr]),
            E::UnaryOp { op: UnaryOperator::PGPostfixFactorial, expr } => {
                self.apply("factorial", [&**expr])
            }
            E::UnaryOp { op, expr } => self.apply(&op.to_string(), [&**expr]),
            E::IsNull(expr) | E::IsUnknown(expr) => build::is_null(self.expr(expr)?),
            E::IsNotNull(expr) | E::IsNotUnknown(expr) => {
                negate_if(true, build::is_null(self.expr(expr)?)?)
            }
            E::IsTrue(expr) => self.truth(expr, Comparison::NotDistinct, true),
            E::IsNotTrue(expr) => self.truth(expr, Comparison::Distinct, true),
            E::IsFalse(expr) => self.truth(expr, Comparison::NotDistinct, false),
            E::IsNotFalse(expr) => self.truth(expr, Comparison::Distinct, false),
            E::IsDistinctFrom(left, right) => self.compare(Comparison::Distinct, left, right),
            E::IsNotDistinctFrom(left, right) => self.compare(Comparison::NotDistinct, left, right),
            E::Between { expr, negated, low, high } => {
                negate_if(*negated, self.between(expr, low, high)?)
            }
            E::In { expr, target, negated, global: false } => {
                negate_if(*negated, self.membership(expr, target)?)
            }
            E::AnyOp { left, compare_op, right, is_some: _ } => {
                self.quantified(left, compare_op, right, false)
            }
            E::AllOp { left, compare_op, right } => self.quantified(left, compare_op, right, true),
            E::Exists { subquery, negated } => negate_if(*negated, self.exists(subquery)?),
            E::Subquery(query) => self.scalar_subquery(query),
            E::Like { negated, any: false, expr: text, pattern, escape_char }
            | E::ILike { negated, any: false, expr: text, pattern, escape_char } => {
                let function = if matches!(expr, E::Like { .. }) { "like" } else { "ilike" };
                let args = [&**text, pattern].into_iter().chain(escape_char.as_deref());
                negate_if(*negated, self.apply(function, args)?)
            }
            E::SimilarTo { negated, expr, pattern, escape_char: None } => {
                negate_if(*negated, self.apply("regexp_full_match", [&**expr, pattern])?)
            }
            E::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref())
            }
            E::Cast {
                kind: CastKind::Cast | CastKind::DoubleColon,
                expr,
                data_type: ty,
                format: None,
            } => build::cast(self.expr(expr)?.expr, &data_type(ty)?),
            E::Cast { kind: CastKind::TryCast, expr, data_type: ty, format: None } => {
                build::try_cast(self.expr(expr)?.expr, &data_type(ty)?)
            }
            E::TypedString(ast::TypedString { data_type: ty, value, uses_odbc_syntax: false }) => {
                build::cast(self.value(value)?.expr, &data_type(ty)?)
            }
            E::Interval(interval) => self.interval(interval),
            E::Function(function) => self.function(None, function),
            E::Extract { field, expr, syntax: _ } => build::call(
                "date_part",
                vec![literals::text(&key(&date_part(field))), self.expr(expr)?],
            ),
            E::Ceil { expr, field } if *field == PLAIN => self.apply("ceil", [&**expr]),
            E::Floor { expr, field } if *field == PLAIN => self.apply("floor", [&**expr]),
            E::Position { expr, r#in } => self.apply("instr", [&**r#in, expr]),
            E::Substring { expr, substring_from: None, substring_for: Some(length), .. } => {
                build::call(
                    "substring",
                    vec![self.expr(expr)?, number("1", false)?, self.expr(length)?],
                )
            }
            E::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain),
            E::Array(ast::Array { elem, named: _ }) => self.list(elem),
            E::Map(ast::Map { entries }) => self.map(entries),
            E::Dictionary(fields) => self.dictionary(fields),
            E::Tuple(fields) => self.apply("row", fields),
            E::Lambda(_) => Err(Error::plan("a lambda must be the last argument of a function")),
            E::Collate { .. } => Err(Error::unsupported("COLLATE")),
            E::Named { .. } => Err(Error::unsupported("a prefix alias outside a select list")),
            _ => match keyword_call(expr) {
                Some((function, args)) => self.apply(function, args),
                None => Err(unsupported("expression", expr)),
            },
        }
    }

    fn apply<'e>(
        &mut self,
        function: &str,
        args: impl IntoIterator<Item = &'e ast::Expr>,
    ) -> Result<Expr> {
        build::call(function, self.exprs(args)?)
    }

    fn binary(&mut self, left: &ast::Expr, op: &BinaryOperator, right: &ast::Expr) -> Result<Expr> {
        if let Some(comparison) = comparison(op) {
            return self.compare(comparison, left, right);
        }
        let symbol = op.to_string();
        let function = match symbol.as_str() {
            "+" | "-" | "*" | "/" | "//" | "%" | "**" | "||" | "&" | "|" | "<<" | ">>" => &symbol,
            "^" => "**",
            "^@" => "starts_with",
            "->" => "json_extract",
            "->>" => "json_extract_string",
            "&&" | "@>" => &symbol,
            "<@" => return self.apply("@>", [right, left]),
            "IN" | "NOT IN" => {
                return negate_if(symbol != "IN", self.apply("contains", [right, left])?);
            }
            "~*" | "!~*" => {
                let args = vec![self.expr(left)?, self.expr(right)?, literals::text("i")];
                return negate_if(symbol != "~*", build::call("regexp_matches", args)?);
            }
            "~" | "!~" => "regexp_matches",
            "~~" | "!~~" => "like",
            "~~*" | "!~~*" => "ilike",
            _ => return Err(Error::unsupported(format!("the operator {symbol}"))),
        };
        negate_if(symbol.starts_with('!'), self.apply(function, [left, right])?)
    }

    fn truth(&mut self, expr: &ast::Expr, comparison: Comparison, value: bool) -> Result<Expr> {
        let tested = build::cast(self.expr(expr)?.expr, &Type::Bool)?;
        build::compare(comparison, tested.into(), Expr::boolean(value).into())
    }

    fn case(
        &mut self,
        subject: Option<&ast::Expr>,
        branches: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
    ) -> Result<Expr> {
        refuse(&[(branches.is_empty(), "CASE with no WHEN")])?;
        let subject = subject.map(|subject| self.expr(subject)).transpose()?;
        let mut bound = Vec::new();
        for ast::CaseWhen { condition, result } in branches {
            let mut when = self.expr(condition)?;
            if let Some(subject) = &subject {
                when = build::compare(Comparison::Eq, subject.clone(), when).at(condition)?.into();
            }
            bound.push((when, self.expr(result)?));
        }
        build::case(bound, otherwise.map(|otherwise| self.expr(otherwise)).transpose()?)
    }
}

pub(crate) fn too_deep() -> Error {
    Error::limit(format!("an expression is more than {MAX_DEPTH} levels deep"))
}

pub(crate) fn negate_if(negated: bool, expr: Expr) -> Result<Expr> {
    if negated { build::not(expr.into()) } else { Ok(expr) }
}

/// The part that `EXTRACT` names, without its quotes.
pub(crate) fn date_part(field: &DateTimeField) -> String {
    match field {
        DateTimeField::Custom(name) => name.value.clone(),
        keyword => keyword.to_string(),
    }
}

/// The ordinary call that syntax such as `TRIM(LEADING x FROM y)` stands for.
pub(crate) fn keyword_call(expr: &ast::Expr) -> Option<(&'static str, Vec<&ast::Expr>)> {
    Some(match expr {
        ast::Expr::Substring { expr, substring_from, substring_for, shorthand, special: _ } => {
            let args = [Some(&**expr), substring_from.as_deref(), substring_for.as_deref()];
            (if *shorthand { "substr" } else { "substring" }, args.into_iter().flatten().collect())
        }
        ast::Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
            let function = match trim_where {
                Some(TrimWhereField::Leading) => "ltrim",
                Some(TrimWhereField::Trailing) => "rtrim",
                Some(TrimWhereField::Both) | None => "trim",
            };
            let characters =
                trim_what.as_deref().into_iter().chain(trim_characters.iter().flatten());
            (function, [&**expr].into_iter().chain(characters).collect())
        }
        ast::Expr::Overlay { expr, overlay_what, overlay_from, overlay_for } => (
            "overlay",
            [&**expr, overlay_what, overlay_from]
                .into_iter()
                .chain(overlay_for.as_deref())
                .collect(),
        ),
        ast::Expr::AtTimeZone { timestamp, time_zone } => ("timezone", vec![time_zone, timestamp]),
        _ => return None,
    })
}
