//! The calls of a [`Window`](crate::Node::Window) node.

use everview_expr::{DigestWriter, Type};

use crate::{AggregateCall, SortKey};

/// The window functions that the engine maintains; the builder writes all others in terms of these.
#[derive(Clone, Debug, PartialEq)]
pub enum WindowFunction {
    /// The row's position in its partition, from 1.
    RowNumber,
    /// The position of the row's first peer.
    Rank,
    /// The position of the row's group of peers.
    DenseRank,
    /// `(rank − 1) / (rows − 1)`, or 0 for a partition of one row.
    PercentRank,
    /// The share of rows that come before the row or are its peers.
    CumeDist,
    /// The row's bucket, among a positive number of nearly equal ones.
    Ntile(Amount),
    /// The first argument at one row of the frame. Where there is no such row, it is the second
    /// argument at the current row, or NULL.
    Pick {
        /// Which row, from 1.
        nth: Amount,
        /// Whether rows are counted from the frame's end.
        from_end: bool,
        /// Whether only rows whose argument is not NULL are counted.
        ignore_nulls: bool,
    },
    /// The *locator* of the frame's first or last row: a `BLOB` that no other row of the partition
    /// has, that sorts as the rows do, and that stays the same when other rows come and go. It is
    /// made of the order keys and the arguments, which are the columns that break ties.
    Locate {
        /// Whether the last row is meant.
        from_end: bool,
    },
    /// An aggregate of the frame that follows from counts, sums of powers, or extremes.
    Aggregate(crate::AggregateFunction),
}

/// A number of rows, groups or buckets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    /// The same for every row.
    Constant(i64),
    /// A `BIGINT` column.
    Column(usize),
}

/// Where a frame starts or ends. Negative amounts lie before the current row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edge {
    /// The start or end of the partition.
    Unbounded,
    /// So many rows from the current one.
    Rows(Amount),
    /// So many groups of peers from the current one.
    Groups(Amount),
    /// A value of the window's only order key.
    Value {
        /// The column that holds it.
        column: usize,
        /// A column whose value lies at least as far out, for this row and for all rows further in.
        /// There is none if the offset differs from row to row.
        reach: Option<usize>,
    },
}

/// The rows that are left out of a frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Exclude {
    /// None.
    #[default]
    NoOthers,
    /// The current row.
    CurrentRow,
    /// The current row and its peers.
    Group,
    /// The current row's peers, but not itself.
    Ties,
}

/// The rows that a call sees. Ranking functions have the default one, and ignore it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WindowFrame {
    /// Where its first row is.
    pub start: Edge,
    /// Where its last row is.
    pub end: Edge,
    /// What it leaves out.
    pub exclude: Exclude,
}

/// A window function applied to input columns.
#[derive(Clone, Debug, PartialEq)]
pub struct WindowCall {
    /// What is computed.
    pub function: WindowFunction,
    /// The positions of its arguments.
    pub args: Vec<usize>,
    /// The rows that it sees.
    pub frame: WindowFrame,
    /// The type of the result.
    pub ty: Type,
}

impl WindowFunction {
    /// Whether it numbers the rows upwards from 1, so that a bound on it keeps only the first.
    pub(crate) fn is_rank(&self) -> bool {
        matches!(self, Self::RowNumber | Self::Rank | Self::DenseRank)
    }
}

impl Edge {
    /// The current row.
    pub const ROW: Self = Self::Rows(Amount::Constant(0));
    /// The current row's first or last peer.
    pub const PEERS: Self = Self::Groups(Amount::Constant(0));

    fn columns_mut(&mut self) -> Vec<&mut usize> {
        match self {
            Self::Rows(Amount::Column(column)) | Self::Groups(Amount::Column(column)) => {
                vec![column]
            }
            Self::Value { column, reach } => std::iter::once(column).chain(reach).collect(),
            _ => Vec::new(),
        }
    }

    fn describe(self, unbounded: &str, name: &dyn Fn(usize) -> String) -> String {
        match self {
            Self::Unbounded => unbounded.into(),
            Self::ROW => "this row".into(),
            Self::PEERS => "peers".into(),
            Self::Rows(amount) => format!("{} rows", amount.describe(name)),
            Self::Groups(amount) => format!("{} groups", amount.describe(name)),
            Self::Value { column, .. } => format!("value {}", name(column)),
        }
    }
}

impl Amount {
    fn describe(self, name: &dyn Fn(usize) -> String) -> String {
        match self {
            Self::Constant(amount) => amount.to_string(),
            Self::Column(column) => name(column),
        }
    }
}

/// From the start of the partition to the last peer.
impl Default for WindowFrame {
    fn default() -> Self {
        Self::between(Edge::Unbounded, Edge::PEERS)
    }
}

impl WindowFrame {
    /// The frame that leaves nothing out.
    pub fn between(start: Edge, end: Edge) -> Self {
        Self { start, end, exclude: Exclude::NoOthers }
    }
}

impl WindowCall {
    /// The input columns that it reads.
    pub fn columns(&self) -> Vec<usize> {
        self.clone().columns_mut().into_iter().map(|column| *column).collect()
    }

    /// The same call, once each column `i` has moved to `position(i)`.
    pub fn remap(&self, position: &dyn Fn(usize) -> usize) -> Self {
        let mut call = self.clone();
        call.columns_mut().into_iter().for_each(|column| *column = position(*column));
        call
    }

    fn columns_mut(&mut self) -> Vec<&mut usize> {
        let mut columns: Vec<_> = self.args.iter_mut().collect();
        if let WindowFunction::Ntile(Amount::Column(column))
        | WindowFunction::Pick { nth: Amount::Column(column), .. } = &mut self.function
        {
            columns.push(column);
        }
        columns.extend(self.frame.start.columns_mut());
        columns.extend(self.frame.end.columns_mut());
        columns
    }

    /// Whether its results depend on the order of rows that are peers.
    pub fn tells_peers_apart(&self) -> bool {
        use WindowFunction::{Locate, Ntile, Pick, RowNumber};
        matches!(self.function, RowNumber | Ntile(_) | Pick { .. } | Locate { .. })
            || [self.frame.start, self.frame.end].iter().any(|edge| matches!(edge, Edge::Rows(_)))
    }

    /// Whether it gives its type for the `input` columns, which include all that it and `order` read.
    pub(crate) fn is_well_typed(&self, input: &[&Type], order: &[SortKey]) -> bool {
        use WindowFunction::*;
        let is_count = |amount| !matches!(amount, Amount::Column(at) if *input[at] != Type::Int64);
        let is_bound = |at: usize| matches!(order, [key] if input[key.column] == input[at]);
        let is_sound = |edge| match edge {
            Edge::Unbounded => true,
            Edge::Rows(amount) | Edge::Groups(amount) => is_count(amount),
            Edge::Value { column, reach } => is_bound(column) && reach.is_none_or(is_bound),
        };
        let gives_type = match self.function {
            RowNumber | Rank | DenseRank => self.ty == Type::Int64,
            PercentRank | CumeDist => self.ty == Type::Float64,
            Ntile(buckets) => self.ty == Type::Int64 && is_count(buckets),
            Pick { nth, .. } => {
                let are_alike = self.args.iter().all(|&at| *input[at] == self.ty);
                are_alike && matches!(self.args.len(), 1 | 2) && is_count(nth)
            }
            Locate { .. } => self.ty == Type::Blob,
            Aggregate(_) => self.aggregate().is_some_and(|call| {
                call.is_well_typed(input) && Self::of_aggregate(&call, self.frame).is_some()
            }),
        };
        gives_type && is_sound(self.frame.start) && is_sound(self.frame.end)
    }

    /// How plans print it, given the `names` of the input's columns.
    pub(crate) fn describe(&self, names: &[String]) -> String {
        let name = &|column: usize| names[column].clone();
        let mut args: Vec<String> = self.args.iter().map(|&arg| name(arg)).collect();
        match self.function {
            WindowFunction::Pick { nth: Amount::Constant(1), .. } => {}
            WindowFunction::Ntile(amount) | WindowFunction::Pick { nth: amount, .. } => {
                args.push(format!("n = {}", amount.describe(name)));
            }
            _ => {}
        }
        let call = match self.aggregate() {
            Some(call) => call.describe(names),
            None => format!("{}({})", self.name(), args.join(", ")),
        };
        if self.frame == WindowFrame::default() {
            return call;
        }
        let WindowFrame { start, end, exclude } = self.frame;
        let (start, end) = (start.describe("the start", name), end.describe("the end", name));
        match exclude {
            Exclude::NoOthers => format!("{call} from {start} to {end}"),
            _ => format!("{call} from {start} to {end} except {}", exclude.name()),
        }
    }

    pub(crate) fn write_digest(&self, writer: &mut DigestWriter) {
        let WindowFrame { start, end, exclude } = self.frame;
        writer.text(&self.name()).positions(&self.args).positions(&self.columns());
        let write_amount = |writer: &mut DigestWriter, amount| match amount {
            Amount::Constant(amount) => _ = writer.text("constant").number(amount as u64),
            Amount::Column(_) => _ = writer.text("column"),
        };
        if let WindowFunction::Ntile(amount) | WindowFunction::Pick { nth: amount, .. } =
            self.function
        {
            write_amount(writer, amount);
        }
        for edge in [start, end] {
            match edge {
                Edge::Unbounded => _ = writer.text("unbounded"),
                Edge::Rows(amount) => write_amount(writer.text("rows"), amount),
                Edge::Groups(amount) => write_amount(writer.text("groups"), amount),
                Edge::Value { reach, .. } => {
                    _ = writer.text("value").number(reach.is_some().into())
                }
            }
        }
        writer.text(exclude.name());
        self.aggregate().inspect(|call| call.write_digest(writer));
    }

    /// Digests cover it.
    fn name(&self) -> String {
        match &self.function {
            WindowFunction::RowNumber => "row_number".into(),
            WindowFunction::Rank => "rank".into(),
            WindowFunction::DenseRank => "dense_rank".into(),
            WindowFunction::PercentRank => "percent_rank".into(),
            WindowFunction::CumeDist => "cume_dist".into(),
            WindowFunction::Ntile(_) => "ntile".into(),
            WindowFunction::Pick { from_end, ignore_nulls, .. } => {
                let side = if *from_end { "last" } else { "first" };
                format!("{side}_{}", if *ignore_nulls { "non_null" } else { "value" })
            }
            WindowFunction::Locate { from_end: false } => "locate_first".into(),
            WindowFunction::Locate { from_end: true } => "locate_last".into(),
            WindowFunction::Aggregate(function) => function.name().into(),
        }
    }

    /// The same computation over `frame`, if the engine maintains it there.
    pub(crate) fn of_aggregate(call: &AggregateCall, frame: WindowFrame) -> Option<Self> {
        use crate::AggregateFunction as F;
        let AggregateCall { function, args, ty, .. } = call.clone();
        let is_sum = matches!(function, F::CountRows | F::Count | F::Sum | F::Avg | F::AvgInstant);
        let is_moment = matches!(function, F::VarSamp | F::VarPop | F::Moment(_) | F::CovarPop);
        let is_extreme = matches!(function, F::Min | F::Max | F::First(_) | F::Last(_));
        let function = WindowFunction::Aggregate(function);
        ((is_sum || is_moment || is_extreme) && !call.distinct).then_some(Self {
            function,
            args,
            frame,
            ty,
        })
    }

    /// What it computes of each frame, if it is an aggregate.
    fn aggregate(&self) -> Option<AggregateCall> {
        let WindowFunction::Aggregate(function) = self.function else { return None };
        Some(AggregateCall {
            function,
            args: self.args.clone(),
            distinct: false,
            ty: self.ty.clone(),
        })
    }
}

impl Exclude {
    /// Digests cover it.
    fn name(self) -> &'static str {
        match self {
            Self::NoOthers => "no others",
            Self::CurrentRow => "this row",
            Self::Group => "its group",
            Self::Ties => "its ties",
        }
    }
}
