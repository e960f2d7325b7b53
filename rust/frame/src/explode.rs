//! Turning lists into rows.

use everview_expr::{Comparison, Error, Expr, Operand, Result, Type, build};
use everview_plan::{SortKey, builder};

use crate::Frame;

impl Frame {
    /// One row for each element of the named lists, side by side. The flags say whether an empty
    /// list, and whether a NULL one, gives a row of NULL.
    pub fn explode(&self, names: &[String], empty_as_null: bool, keep_nulls: bool) -> Result<Self> {
        let (scope, width) = (self.scope(), self.0.plan.width());
        let (mut columns, mut lists) = (scope.columns(), Vec::new());
        for name in names {
            let column = &mut columns[scope.position(name)?];
            let list = self.0.plan.column(scope.position(name)?);
            let Type::List(element) = list.ty() else {
                let ty = list.ty();
                return Err(Error::plan(format!("column \"{name}\" is {ty}, and not a list")));
            };
            column.value = Expr::column(width + lists.len(), Type::clone(element)).into();
            let one_null = call("list_value", [Expr::null(Type::clone(element))])?;
            let mut padded = Vec::new();
            if empty_as_null {
                let length = call("len", [list.clone()])?;
                padded.push(build::compare(Comparison::Eq, length.into(), Expr::bigint(0).into())?);
            }
            if keep_nulls {
                padded.push(build::is_null(list.clone().into())?);
            }
            let padded = padded.into_iter().map(|when| (when.into(), one_null.clone().into()));
            lists.push(match padded.collect::<Vec<_>>() {
                branches if branches.is_empty() => list,
                branches => build::case(branches, Some(list.into()))?,
            });
        }
        if lists.is_empty() {
            return Err(Error::plan("explode needs at least one column"));
        }

        // In a sorted frame, a row's elements stay together and in their order.
        let mut order = self.0.order.clone();
        if !order.is_empty() {
            let lengths = lists.iter().map(|list| call("len", [list.clone()]));
            let longest = call("greatest", lengths.collect::<Result<Vec<_>>>()?)?;
            let ties = (0..width).filter(|tie| self.0.order.iter().all(|key| key.column != *tie));
            order.extend(ties.chain([width + lists.len()]).map(SortKey::ascending));
            lists.push(call("range", [longest])?);
        }
        Self::projected(builder::unnest(self.0.plan.clone(), lists)?, columns, &order)
    }
}

fn call(function: &str, args: impl IntoIterator<Item = Expr>) -> Result<Expr> {
    build::call(function, args.into_iter().map(Operand::from).collect())
}
