//! Short ways to put one node on top of others. Nothing here validates or coerces.

use everview_expr::Expr;

use crate::{AggregateCall, JoinKind, Node, Plan};

impl Plan {
    /// A `Map`, unless it would do nothing.
    pub(crate) fn map(&self, filter: Vec<Expr>, project: Vec<Expr>) -> Plan {
        let in_place = |(index, expr): (usize, &Expr)| expr.as_column() == Some(index);
        let same_columns =
            project.len() == self.width() && project.iter().enumerate().all(in_place);
        if filter.is_empty() && same_columns {
            return self.clone();
        }
        Plan::new(Node::Map { input: self.clone(), filter, project })
    }

    pub(crate) fn filter(&self, filter: Vec<Expr>) -> Plan {
        if filter.is_empty() { self.clone() } else { self.map(filter, self.columns()) }
    }

    pub(crate) fn project(&self, project: Vec<Expr>) -> Plan {
        self.map(Vec::new(), project)
    }

    pub(crate) fn select(&self, columns: impl IntoIterator<Item = usize>) -> Plan {
        self.project(columns.into_iter().map(|column| self.column(column)).collect())
    }

    pub(crate) fn append(&self, more: impl IntoIterator<Item = Expr>) -> Plan {
        self.project(self.columns().into_iter().chain(more).collect())
    }

    pub(crate) fn aggregate(&self, keys: Vec<usize>, calls: Vec<AggregateCall>) -> Plan {
        Plan::new(Node::Aggregate { input: self.clone(), keys, calls })
    }

    /// One of each set of bitwise identical rows. There must be a column.
    pub(crate) fn distinct(&self) -> Plan {
        self.aggregate((0..self.width()).collect(), Vec::new())
    }

    pub(crate) fn outer_join(&self, kind: JoinKind, right: &Plan, on: Vec<Expr>) -> Plan {
        Plan::new(Node::OuterJoin { kind, left: self.clone(), right: right.clone(), on })
    }

    pub(crate) fn product(inputs: Vec<Plan>) -> Plan {
        Plan::new(Node::Join { inputs, on: Vec::new() })
    }

    pub(crate) fn union(mut inputs: Vec<Plan>) -> Plan {
        if inputs.len() == 1 { inputs.remove(0) } else { Plan::new(Node::Union { inputs }) }
    }

    /// What lies beneath it if it only computes columns, and its columns in terms of that.
    pub(crate) fn unprojected(&self) -> (&Plan, Vec<Expr>) {
        match self.node() {
            Node::Map { input, filter, project } if filter.is_empty() => (input, project.clone()),
            _ => (self, self.columns()),
        }
    }

    /// The columns as a join sees them, after `offset` others.
    pub(crate) fn columns_at(&self, offset: usize) -> Vec<Expr> {
        (offset..).zip(self.types()).map(|(index, ty)| Expr::column(index, ty.clone())).collect()
    }
}

/// Where `item` is in `items`, after adding it if it is missing.
pub(crate) fn position_or_push<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|other| *other == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

/// Puts `columns[i]` in the place of column `i` in each of `exprs`.
pub(crate) fn substitute(exprs: &[Expr], columns: &[Expr]) -> Vec<Expr> {
    exprs.iter().map(|expr| expr.substitute(columns)).collect()
}

/// Moves every column that `exprs` read `offset` places to the right.
pub(crate) fn shift(exprs: &[Expr], offset: usize) -> Vec<Expr> {
    exprs.iter().map(|expr| expr.remap(|column| column + offset)).collect()
}
