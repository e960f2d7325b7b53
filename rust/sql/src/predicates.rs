//! Comparisons of values and of rows, `IN`, and subqueries in expressions.

use everview_expr::{Comparison, DigestWriter, Error, Expr, Op, Operand, Result, Type, build};
use everview_plan::Plan;
use everview_plan::builder::{self, Aggregation, Subquery};
use sqlparser::ast::{self, BinaryOperator, InTarget};

use crate::binder::{Binder, Frame, Slot};
use crate::expressions::negate_if;
use crate::queries::Selection;
use crate::syntax::{Placed, chain, comparison, opposite, row, unparenthesized};

/// One operand of a condition's top-level `AND`.
pub(crate) struct Conjunct<'a> {
    pub expr: Expr,
    syntax: &'a ast::Expr,
}

impl Conjunct<'_> {
    pub fn placed<T>(&self, result: Result<T>) -> Result<T> {
        result.at(self.syntax)
    }

    /// If this is just `[NOT] EXISTS` or `[NOT] ANY`, that subquery and whether it is negated.
    pub fn membership<'f>(&self, frame: &'f Frame) -> Option<(&'f Slot, bool)> {
        let (mut expr, mut negated) = (&self.expr, false);
        while let (Op::Not, [inner]) = (expr.op(), expr.args()) {
            (expr, negated) = (inner, !negated);
        }
        let slot = &frame.slots[expr.as_column()?.checked_sub(frame.width)?];
        matches!(slot, Slot::Subquery { subquery: Subquery::Exists(_) | Subquery::Any { .. }, .. })
            .then_some((slot, negated))
    }
}

impl Binder<'_> {
    pub fn conjuncts<'e>(&mut self, condition: Option<&'e ast::Expr>) -> Result<Vec<Conjunct<'e>>> {
        let operands =
            condition.into_iter().flat_map(|condition| chain(condition, &BinaryOperator::And));
        let mut conjuncts = Vec::new();
        for syntax in operands {
            let bound = self.for_each_column(|binder| binder.predicate(syntax))?;
            conjuncts.extend(bound.into_iter().map(|(_, expr)| Conjunct { expr, syntax }));
        }
        Ok(conjuncts)
    }

    pub fn compare(
        &mut self,
        comparison: Comparison,
        left: &ast::Expr,
        right: &ast::Expr,
    ) -> Result<Expr> {
        if row(left).is_none() || row(right).is_none() {
            return build::compare(comparison, self.expr(left)?, self.expr(right)?);
        }
        compare_rows(comparison, self.fields(left)?, self.fields(right)?)
    }

    pub fn between(
        &mut self,
        value: &ast::Expr,
        low: &ast::Expr,
        high: &ast::Expr,
    ) -> Result<Expr> {
        let value = self.fields(value)?;
        let above = compare_rows(Comparison::GtEq, value.clone(), self.fields(low)?)?;
        let below = compare_rows(Comparison::LtEq, value, self.fields(high)?)?;
        build::and(vec![above.into(), below.into()])
    }

    pub fn membership(&mut self, value: &ast::Expr, target: &InTarget) -> Result<Expr> {
        match target {
            InTarget::Subquery(query) => {
                self.any(value, Comparison::Eq, |binder| binder.query(query)?.unordered())
            }
            InTarget::List(list) if list.is_empty() => {
                self.fields(value).map(|_| Expr::boolean(false))
            }
            InTarget::List(list) if row(value).is_none() => {
                build::in_list(self.expr(value)?, self.exprs(list)?)
            }
            InTarget::List(list) => {
                let value = self.fields(value)?;
                let equals = |item| {
                    Ok(compare_rows(Comparison::Eq, value.clone(), self.fields(item)?)?.into())
                };
                build::or(list.iter().map(equals).collect::<Result<_>>()?)
            }
            InTarget::Unnest(_) | InTarget::Table { .. } => {
                Err(Error::unsupported("IN over a list or a table"))
            }
        }
    }

    /// `left op ANY (right)`, or `ALL`.
    pub fn quantified(
        &mut self,
        left: &ast::Expr,
        op: &BinaryOperator,
        right: &ast::Expr,
        all: bool,
    ) -> Result<Expr> {
        let comparison = if all { comparison(&opposite(op)) } else { comparison(op) };
        let comparison =
            comparison.ok_or_else(|| Error::unsupported(format!("{op} with ANY or ALL")))?;
        let any = self.any(left, comparison, |binder| match unparenthesized(right) {
            ast::Expr::Subquery(query) => binder.query(query)?.unordered(),
            list => binder.elements("unnest", &[list], false)?.unordered(),
        });
        negate_if(all, any?)
    }

    pub fn exists(&mut self, query: &ast::Query) -> Result<Expr> {
        self.subquery(|binder| binder.query(query)?.unordered(), None, Subquery::Exists)
    }

    pub fn scalar_subquery(&mut self, query: &ast::Query) -> Result<Expr> {
        self.subquery(|binder| binder.query(query)?.unordered(), Some(1), Subquery::Scalar)
    }

    /// `ARRAY(query)`: its values in its order, and an empty list if it has none.
    pub fn array_subquery(&mut self, query: &ast::Query) -> Result<Expr> {
        let collect = |binder: &mut Self| {
            let Selection { plan, names, order } = binder.query(query)?;
            check_width(names.len(), 1)?;
            let list = Aggregation {
                name: "list".into(),
                args: vec![plan.column(0).into()],
                distinct: false,
                filter: None,
                order: builder::orderings(&plan, &order),
            };
            builder::aggregate(plan, Vec::new(), vec![list])
        };
        let list = self.subquery(collect, Some(1), Subquery::Scalar)?;
        build::call("coalesce", vec![list.into(), build::call("list_value", Vec::new())?.into()])
    }

    fn any(
        &mut self,
        value: &ast::Expr,
        comparison: Comparison,
        query: impl FnOnce(&mut Self) -> Result<Plan>,
    ) -> Result<Expr> {
        let operands = self.fields(value)?;
        self.subquery(query, Some(operands.len()), |plan| Subquery::Any {
            operands,
            comparison,
            plan,
        })
    }

    /// Gives a slot to a subquery, which must have `width` columns if that matters.
    fn subquery(
        &mut self,
        query: impl FnOnce(&mut Self) -> Result<Plan>,
        width: Option<usize>,
        kind: impl FnOnce(Plan) -> Subquery,
    ) -> Result<Expr> {
        let earlier = self.frame().correlated.len();
        let plan = query(self)?;
        let mut reads = self.frame().correlated.split_off(earlier);
        reads.sort_unstable();
        reads.dedup();
        check_width(plan.width(), width.unwrap_or(plan.width()))?;
        let mut digest = DigestWriter::new("subquery");
        digest.digests([plan.digest()].into_iter());
        let subquery = kind(plan);
        let ty = match &subquery {
            Subquery::Scalar(plan) => plan.types()[0].clone(),
            Subquery::Exists(_) => {
                digest.text("exists");
                Type::Bool
            }
            Subquery::Any { operands, comparison, .. } => {
                write_operands(digest.text(comparison.symbol()), operands);
                Type::Bool
            }
        };
        Ok(self.frame().slot(digest.finish(), Slot::Subquery { subquery, reads }, ty))
    }

    /// The fields of a row, or just the value of anything else.
    fn fields(&mut self, expr: &ast::Expr) -> Result<Vec<Operand>> {
        self.exprs(row(expr).unwrap_or_else(|| vec![expr]))
    }
}

fn check_width(found: usize, width: usize) -> Result<()> {
    if found != width {
        return Err(Error::plan(format!(
            "the subquery has {found} columns, but must have {width}"
        )));
    }
    Ok(())
}

pub(crate) fn write_operands(digest: &mut DigestWriter, operands: &[Operand]) {
    digest.digests(operands.iter().map(|operand| operand.expr.digest()));
    operands.iter().for_each(|operand| _ = digest.number(operand.literal.into()));
}

/// Rows compare as DuckDB's structs do: field by field, with NULL equal to NULL and greater than all else.
fn compare_rows(
    comparison: Comparison,
    mut left: Vec<Operand>,
    mut right: Vec<Operand>,
) -> Result<Expr> {
    use Comparison::*;
    if left.len() != right.len() {
        return Err(Error::plan(format!(
            "cannot compare rows of {} and {} values",
            left.len(),
            right.len()
        )));
    }
    if left.len() == 1 {
        return build::compare(comparison, left.remove(0), right.remove(0));
    }
    if matches!(comparison, Gt | GtEq) {
        return compare_rows(comparison.swapped(), right, left);
    }
    let pairs = left.into_iter().zip(right);
    if !matches!(comparison, Lt | LtEq) {
        let same = pairs.map(|(a, b)| build::compare(NotDistinct, a, b).map(Operand::from));
        return negate_if(
            matches!(comparison, NotEq | Distinct),
            build::and(same.collect::<Result<_>>()?)?,
        );
    }
    let decide = |(a, b): (Operand, Operand)| {
        let differs = build::compare(Distinct, a.clone(), b.clone())?;
        let less = vec![build::compare(Lt, a, b.clone())?.into(), build::is_null(b)?.into()];
        Ok((differs.into(), build::call("coalesce", less)?.into()))
    };
    build::case(
        pairs.map(decide).collect::<Result<_>>()?,
        Some(Expr::boolean(comparison == LtEq).into()),
    )
}
