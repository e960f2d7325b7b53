//! A `Window` node being put together.

use everview_expr::{Error, Expr, Result, Type, Value, build, constant};

use super::{Windowing, frame};
use crate::compose::position_or_push;
use crate::{Amount, Node, Plan, SortKey, WindowCall, WindowFrame, WindowFunction};

/// Until the node is built, the columns of its calls are positions in `read`.
#[derive(Clone)]
pub(super) struct Draft {
    pub partition: Vec<Expr>,
    /// Each key, whether it is descending, and whether NULLs come first.
    order: Vec<(Expr, bool, bool)>,
    read: Vec<Expr>,
    calls: Vec<WindowCall>,
}

impl Draft {
    /// The node for the partition and order of `windowing`, with no calls yet.
    pub fn new(windowing: &Windowing) -> Result<Self> {
        let mut order = windowing.order.clone();
        if let (Some(ty), [key]) = (frame::range_type(windowing)?, &mut order[..]) {
            key.expr = build::cast(key.expr.clone(), &ty)?;
        }
        let order =
            order.iter().map(|key| (key.expr.normalized(), key.descending, key.nulls_first));
        let mut partition: Vec<Expr> = windowing.partition.iter().map(Expr::normalized).collect();
        partition.sort_by_key(Expr::digest);
        partition.dedup();
        Ok(Self { partition, order: order.collect(), read: Vec::new(), calls: Vec::new() })
    }

    pub fn is_like(&self, other: &Self) -> bool {
        self.partition == other.partition && self.order == other.order
    }

    pub fn has_rank(&self) -> bool {
        self.calls.iter().any(|call| call.function.is_rank())
    }

    /// The position by which calls read `expr`.
    pub fn read(&mut self, expr: Expr) -> usize {
        position_or_push(&mut self.read, expr)
    }

    /// A `BIGINT` as an amount. A constant that fails is an error at once.
    pub fn amount(&mut self, expr: Expr) -> Result<Amount> {
        match (!expr.reads_columns()).then(|| constant(&expr)) {
            Some(Ok(Value::Int(amount))) => Ok(Amount::Constant(amount as i64)),
            Some(Err(error)) => Err(Error::plan(error.message())),
            _ => Ok(Amount::Column(self.read(expr))),
        }
    }

    /// Adds a call, and gives its value as a column among the calls.
    pub fn add(&mut self, call: WindowCall) -> Expr {
        let ty = call.ty.clone();
        Expr::column(position_or_push(&mut self.calls, call), ty)
    }

    pub fn call(
        &mut self,
        function: WindowFunction,
        args: Vec<Expr>,
        frame: WindowFrame,
        ty: Type,
    ) -> Expr {
        let args = args.into_iter().map(|arg| self.read(arg)).collect();
        self.add(WindowCall { function, args, frame, ty })
    }

    /// The node, whose first columns are those of `input`, and the columns of its calls.
    pub fn over(self, input: &Plan) -> (Plan, Vec<Expr>) {
        let mut columns = input.columns();
        let mut place = |expr: Expr| position_or_push(&mut columns, expr);
        let mut partition: Vec<usize> = self.partition.into_iter().map(&mut place).collect();
        partition.sort_unstable();
        let order = self.order.into_iter().map(|(expr, descending, nulls_first)| SortKey {
            column: place(expr),
            descending,
            nulls_first,
        });
        let order: Vec<SortKey> = order.collect();
        let read: Vec<usize> = self.read.into_iter().map(place).collect();
        let calls: Vec<_> = self.calls.iter().map(|call| call.remap(&|at| read[at])).collect();

        let width = columns.len();
        let is_key = |column: &usize| {
            partition.contains(column) || order.iter().any(|key| key.column == *column)
        };
        let has_ties = calls.iter().any(WindowCall::tells_peers_apart);
        let ties = (0..width).filter(|column| has_ties && !is_key(column)).collect();
        let input = input.project(columns);
        let node = Plan::new(Node::Window { input, partition, order, ties, calls });
        let calls = node.columns().split_off(width);
        (node, calls)
    }
}
