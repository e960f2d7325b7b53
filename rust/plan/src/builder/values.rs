//! `VALUES`.

use everview_expr::{Comparison, Error, Expr, Op, Operand, Result, Type, Value, build, constant};
use foldhash::HashMap;

use super::unit;
use crate::condition::compare;
use crate::{Node, Plan};

/// Rows of constant or correlated expressions. Each column takes its values' common type.
pub fn values(rows: Vec<Vec<Operand>>) -> Result<Plan> {
    let width = rows.first().ok_or_else(|| Error::plan("VALUES needs at least one row"))?.len();
    if let Some(row) = rows.iter().find(|row| row.len() != width) {
        let detail = format!("The first row has {width} values, and another has {}.", row.len());
        return Err(Error::plan("VALUES rows must all be the same length").with_detail(detail));
    }
    let types = (0..width).map(|at| build::column_type(rows.iter().map(|row| row[at].clone())));
    let types = types.collect::<Result<Vec<_>>>()?;

    let has_slots = rows.iter().flatten().any(|value| crate::slots::has_slot(&value.expr));
    let (mut constant_rows, mut inputs) = (Vec::new(), Vec::new());
    for row in rows {
        let row = row.into_iter().zip(&types).map(|(value, ty)| build::cast(value.expr, ty));
        let row = row.collect::<Result<Vec<_>>>()?;
        if has_slots || row.iter().any(|expr| expr.outer_level() > 0 || expr.calls_external()) {
            inputs.push(unit()?.project(row));
        } else {
            constant_rows.push(row);
        }
    }
    if !constant_rows.is_empty() {
        inputs.push(listed(types, &constant_rows)?);
    }
    Ok(Plan::union(inputs))
}

/// `rows` that read nothing but the clock, in one node, since an `INSERT` depends on their order.
/// A cell that reads it is left NULL, and a further column says which expression takes its place.
fn listed(mut types: Vec<Type>, rows: &[Vec<Expr>]) -> Result<Plan> {
    if let [only] = rows
        && only.iter().any(Expr::reads_clock)
    {
        return Ok(unit()?.project(only.clone()));
    }
    let value = |cell: &Expr| if cell.reads_clock() { Ok(Value::Null) } else { constant(cell) };
    let values = rows.iter().map(|row| row.iter().map(value).collect());
    let mut values: Vec<Vec<Value>> = values.collect::<Result<_>>()?;
    let width = types.len();
    let mut project = Vec::new();
    for column in 0..width {
        let given = Expr::column(column, types[column].clone());
        if !rows.iter().any(|row| row[column].reads_clock()) {
            project.push(given);
            continue;
        }
        let choice = Expr::column(types.len(), Type::Int64);
        let (mut numbers, mut branches) = (HashMap::default(), Vec::new());
        for (row, values) in rows.iter().zip(&mut values) {
            let cell = &row[column];
            let add_branch = || {
                let number = Value::Int(branches.len() as i128);
                let literal = Expr::literal(number.clone(), Type::Int64);
                branches.extend([compare(Comparison::Eq, choice.clone(), literal), cell.clone()]);
                number
            };
            values.push(match cell.reads_clock() {
                true => numbers.entry(cell.digest()).or_insert_with(add_branch).clone(),
                false => Value::Null,
            });
        }
        branches.push(given);
        project.push(Expr::new(Op::Case, branches, types[column].clone()));
        types.push(Type::Int64);
    }
    let reads_clock = types.len() > width;
    let plan = Plan::new(Node::Values { types, rows: values });
    Ok(if reads_clock { plan.project(project) } else { plan })
}
