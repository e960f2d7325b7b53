//! A window call, in terms of the slots and trees that it reads.

use everview_expr::{Error, Result, Type};
use everview_plan::{
    AggregateCall, AggregateFunction, Amount, Edge, Exclude, SortKey, WindowCall, WindowFunction,
};

use super::layout::{Layout, Slot};
use super::summary::Measure;
use super::tree::LEAF_ROWS;
use crate::operators::aggregate::{Linear, Term};

pub(super) struct Call {
    pub function: Function,
    pub frame: Frame,
    /// Whether an offset differs from row to row.
    pub varies: bool,
}

pub(super) enum Function {
    Ranking(Ranking),
    Ntile(Offset),
    Pick(Pick),
    Aggregate(Counted, Total),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ranking {
    RowNumber,
    Rank,
    DenseRank(Counted),
    PercentRank,
    CumeDist,
}

pub(super) struct Pick {
    pub value: Slot,
    pub default: Option<Slot>,
    pub nth: Offset,
    pub from_end: bool,
    pub among: Counted,
    /// Whether it gives the row's locator.
    pub locates: bool,
}

/// What an aggregate makes of a frame's summary.
pub(super) enum Total {
    Count,
    Extreme(Slot),
    Linear { call: Linear, terms: Vec<Term>, column: usize, is_sum: bool },
}

/// The rows that count, and what is summed up of them.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Counted {
    /// All rows, which takes no reading.
    All,
    /// What the tree at this position measures.
    Tree(usize),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Offset {
    Constant(i64),
    PerRow(Slot),
}

pub(super) struct Frame {
    pub start: Limit,
    pub end: Limit,
    pub exclude: Exclude,
}

/// An [`Edge`] of a frame.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Limit {
    Unbounded,
    Rows(Offset),
    Peers,
    Groups(Offset, Counted),
    Value { bound: Slot, reach: Slot },
}

/// The longest runs of rows that a call asks a tree about.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reach {
    Partition,
    /// Counted rows are numbered through all partitions.
    AllRows,
}

struct Binder<'a> {
    layout: &'a mut Layout,
    measures: &'a mut Vec<Measure>,
    varies: bool,
}

impl Call {
    /// Adds the slots and measures that `call` needs.
    pub fn new(
        call: &WindowCall,
        layout: &mut Layout,
        measures: &mut Vec<Measure>,
    ) -> Result<Self> {
        let mut binder = Binder { layout, measures, varies: false };
        let function = binder.function(call)?;
        let (start, end) = (binder.limit(call.frame.start)?, binder.limit(call.frame.end)?);
        let frame = Frame { start, end, exclude: call.frame.exclude };
        Ok(Self { function, frame, varies: binder.varies })
    }

    /// Whether its value can stay as it is in each of many frames that hold a changed row.
    pub fn rereads_long_frames(&self) -> bool {
        let is_long = |limit: &Limit| match *limit {
            Limit::Rows(Offset::Constant(rows)) => !(-LEAF_ROWS..=LEAF_ROWS).contains(&rows),
            Limit::Groups(..) | Limit::Value { .. } => true,
            _ => false,
        };
        matches!(self.function, Function::Pick(_) | Function::Aggregate(_, Total::Extreme(_)))
            && [self.frame.start, self.frame.end].iter().any(is_long)
    }

    /// The trees that it may ask about more rows than are simply read.
    pub fn trees(&self) -> impl Iterator<Item = (usize, Reach)> {
        let is_short = match (self.frame.start, self.frame.end) {
            (Limit::Rows(Offset::Constant(start)), Limit::Rows(Offset::Constant(end))) => {
                end.saturating_sub(start) < LEAF_ROWS
            }
            _ => false,
        };
        let own = match self.function {
            Function::Aggregate(counted, _) if !is_short => Some((counted, Reach::Partition)),
            Function::Ranking(Ranking::DenseRank(counted))
            | Function::Pick(Pick { among: counted, .. }) => Some((counted, Reach::AllRows)),
            _ => None,
        };
        let groups = [self.frame.start, self.frame.end].map(|limit| match limit {
            Limit::Groups(_, counted) => Some((counted, Reach::AllRows)),
            _ => None,
        });
        groups.into_iter().chain([own]).flatten().filter_map(|(counted, reach)| match counted {
            Counted::Tree(tree) => Some((tree, reach)),
            Counted::All => None,
        })
    }

    pub fn locates(&self) -> bool {
        matches!(self.function, Function::Pick(Pick { locates: true, .. }))
    }

    pub fn can_fail(&self) -> bool {
        matches!(self.function, Function::Aggregate(_, Total::Linear { is_sum: true, .. }))
    }
}

impl Binder<'_> {
    fn function(&mut self, call: &WindowCall) -> Result<Function> {
        Ok(match call.function {
            WindowFunction::RowNumber => Function::Ranking(Ranking::RowNumber),
            WindowFunction::Rank => Function::Ranking(Ranking::Rank),
            WindowFunction::DenseRank => {
                Function::Ranking(Ranking::DenseRank(self.tree(Measure::Groups)))
            }
            WindowFunction::PercentRank => Function::Ranking(Ranking::PercentRank),
            WindowFunction::CumeDist => Function::Ranking(Ranking::CumeDist),
            WindowFunction::Ntile(buckets) => Function::Ntile(self.offset(buckets)?),
            WindowFunction::Pick { nth, from_end, ignore_nulls } => {
                let value = self.layout.slot(&call.args[..1])?;
                let default = call.args.get(1).map(|&it| self.layout.slot(&[it])).transpose()?;
                let among =
                    if ignore_nulls { self.tree(Measure::Present(value)) } else { Counted::All };
                let nth = self.offset(nth)?;
                Function::Pick(Pick { value, default, nth, from_end, among, locates: false })
            }
            WindowFunction::Locate { from_end } => Function::Pick(Pick {
                value: self.layout.slot(&call.args)?,
                default: None,
                nth: Offset::Constant(1),
                from_end,
                among: Counted::All,
                locates: true,
            }),
            WindowFunction::Aggregate(function) => {
                let (args, ty) = (call.args.clone(), call.ty.clone());
                self.aggregate(&AggregateCall { function, args, distinct: false, ty })?
            }
        })
    }

    fn aggregate(&mut self, call: &AggregateCall) -> Result<Function> {
        use AggregateFunction as F;
        let Some(&column) = call.args.first() else {
            return Ok(Function::Aggregate(Counted::All, Total::Count));
        };
        let (slot, ty) = (self.layout.slot(&[column])?, self.layout.ty(column).clone());
        let linear = || {
            let (mut terms, is_sum) = (vec![Term::Rows], call.function == F::Sum);
            Total::Linear { call: Linear::new(call, Some(&ty), &mut terms), terms, column, is_sum }
        };
        let (measure, total) = match (call.function, &ty) {
            (F::Count, _) => (Measure::Present(slot), Total::Count),
            (F::Min | F::Max | F::First(_) | F::Last(_), _) => {
                let value = match call.order() {
                    Some(keys) => self
                        .layout
                        .slot_of([keys, vec![SortKey::ascending(call.args[1])]].concat())?,
                    None => slot,
                };
                let greatest = matches!(call.function, F::Max | F::Last(_));
                (Measure::Extreme { gate: slot, value, greatest }, Total::Extreme(value))
            }
            (F::Sum | F::Avg, Type::Int64) | (F::AvgInstant, _) => {
                (Measure::Integers(slot), linear())
            }
            (F::Sum | F::Avg, Type::Decimal(..)) => (Measure::Decimals(slot), linear()),
            (F::Sum | F::Avg, Type::Float64) => (Measure::Floats(slot), linear()),
            (F::VarSamp | F::VarPop, _) => (Measure::Powers(slot, 2), linear()),
            (F::Moment(power), _) => (Measure::Powers(slot, power), linear()),
            (F::CovarPop, _) => {
                (Measure::Pairs(slot, self.layout.slot(&call.args[1..2])?), linear())
            }
            (function, _) => {
                return Err(Error::unsupported(format_args!("{}({ty}) OVER", function.name())));
            }
        };
        Ok(Function::Aggregate(self.tree(measure), total))
    }

    fn limit(&mut self, edge: Edge) -> Result<Limit> {
        Ok(match edge {
            Edge::Unbounded => Limit::Unbounded,
            Edge::PEERS => Limit::Peers,
            Edge::Rows(amount) => Limit::Rows(self.offset(amount)?),
            Edge::Groups(amount) => Limit::Groups(self.offset(amount)?, self.tree(Measure::Groups)),
            Edge::Value { column, reach } => {
                self.varies |= reach.is_none();
                let bound = self.layout.order_slot(column)?;
                Limit::Value { bound, reach: self.layout.order_slot(reach.unwrap_or(column))? }
            }
        })
    }

    fn offset(&mut self, amount: Amount) -> Result<Offset> {
        match amount {
            Amount::Constant(amount) => Ok(Offset::Constant(amount)),
            Amount::Column(column) => {
                self.varies = true;
                self.layout.slot(&[column]).map(Offset::PerRow)
            }
        }
    }

    fn tree(&mut self, measure: Measure) -> Counted {
        Counted::Tree(self.measures.iter().position(|known| *known == measure).unwrap_or_else(
            || {
                self.measures.push(measure);
                self.measures.len() - 1
            },
        ))
    }
}
