//! What is known of some rows together. Summaries merge in any order, and nothing is rounded.

use std::borrow::Cow;

use arrow_buffer::i256;

use super::layout::{Layout, Slot, float, integer};
use crate::operators::aggregate::{Accumulator, ExactSum, Term};

/// What is summed up. All but `Groups` count the rows whose slot is not NULL.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Measure {
    /// Counts the rows that are the first of their peers.
    Groups,
    Present(Slot),
    Integers(Slot),
    Decimals(Slot),
    Floats(Slot),
    /// The sums of the powers of floats, from the first up to this one.
    Powers(Slot, u8),
    /// The sums of the first floats, of their products with the second, and of the second.
    Pairs(Slot, Slot),
    /// The least or greatest `value` of the rows whose `gate` is not NULL.
    Extreme {
        gate: Slot,
        value: Slot,
        greatest: bool,
    },
}

#[derive(Clone, Default)]
pub(super) struct Summary<'k> {
    pub count: i64,
    content: Content<'k>,
}

#[derive(Clone, Default)]
enum Content<'k> {
    #[default]
    Nothing,
    Integer(i128),
    Decimal(i256),
    Float(ExactSum),
    Moments(Vec<ExactSum>),
    Least(Cow<'k, [u8]>),
    Greatest(Cow<'k, [u8]>),
}

impl<'k> Summary<'k> {
    pub fn counting(count: i64) -> Self {
        Self { count, content: Content::Nothing }
    }

    /// The summary of the row `key`, for a measure that does not depend on its neighbours.
    pub fn of_row(measure: Measure, key: &'k [u8], layout: &Layout) -> Self {
        let of = |slot: Slot, content: &dyn Fn(&'k [u8]) -> Content<'k>| {
            let value = slot.present(layout.read(key, slot));
            value.map_or_else(Self::default, |value| Self { count: 1, content: content(value) })
        };
        match measure {
            Measure::Groups => Self::counting(1),
            Measure::Present(slot) => of(slot, &|_| Content::Nothing),
            Measure::Integers(slot) => of(slot, &|value| Content::Integer(integer(value))),
            Measure::Decimals(slot) => {
                of(slot, &|value| Content::Decimal(i256::from_i128(integer(value))))
            }
            Measure::Floats(slot) => of(slot, &|value| {
                let mut sum = ExactSum::default();
                sum.add(float(value), 1);
                Content::Float(sum)
            }),
            Measure::Powers(slot, highest) => of(slot, &|value| {
                let (value, mut sums) = (float(value), vec![ExactSum::default(); highest.into()]);
                sums[0].add(value, 1);
                sums[1].add_product(value, value, 1);
                sums[2..]
                    .iter_mut()
                    .zip(3..)
                    .for_each(|(sum, power)| sum.add_power(value, power, 1));
                Content::Moments(sums)
            }),
            Measure::Pairs(slot, other) => of(slot, &|value| {
                let (a, b) = (float(value), float(layout.read(key, other)));
                let mut sums = vec![ExactSum::default(); 3];
                sums[0].add(a, 1);
                sums[1].add_product(a, b, 1);
                sums[2].add(b, 1);
                Content::Moments(sums)
            }),
            Measure::Extreme { gate, value, greatest } => of(gate, &|present| {
                let value =
                    Cow::from(if value == gate { present } else { layout.read(key, value) });
                if greatest { Content::Greatest(value) } else { Content::Least(value) }
            }),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        match (&mut self.content, &other.content) {
            (content @ Content::Nothing, other) => *content = other.clone(),
            (Content::Integer(sum), Content::Integer(more)) => *sum = sum.wrapping_add(*more),
            (Content::Decimal(sum), Content::Decimal(more)) => *sum = sum.wrapping_add(*more),
            (Content::Float(sum), Content::Float(more)) => sum.merge(more),
            (Content::Moments(sums), Content::Moments(more)) => {
                sums.iter_mut().zip(more.iter()).for_each(|(sum, more)| sum.merge(more));
            }
            (Content::Least(best), Content::Least(value)) if value < best => *best = value.clone(),
            (Content::Greatest(best), Content::Greatest(value)) if value > best => {
                *best = value.clone();
            }
            _ => {}
        }
    }

    /// Whether both have the same sums or extreme, whatever their counts.
    pub fn has_content_of(&self, other: &Summary) -> bool {
        match (&self.content, &other.content) {
            (Content::Nothing, Content::Nothing) => true,
            (Content::Integer(a), Content::Integer(b)) => a == b,
            (Content::Decimal(a), Content::Decimal(b)) => a == b,
            (Content::Float(a), Content::Float(b)) => a.equals(b),
            (Content::Moments(a), Content::Moments(b)) => a.iter().zip(b).all(|(a, b)| a.equals(b)),
            _ => self.extreme().is_some() && self.extreme() == other.extreme(),
        }
    }

    pub fn extreme(&self) -> Option<&[u8]> {
        match &self.content {
            Content::Least(value) | Content::Greatest(value) => Some(value),
            _ => None,
        }
    }

    /// The memory that it holds outside itself, once it is owned.
    pub fn heap_bytes(&self) -> usize {
        match &self.content {
            Content::Float(sum) => sum.heap_bytes(),
            Content::Moments(sums) => {
                sums.iter().map(|sum| size_of_val(sum) + sum.heap_bytes()).sum()
            }
            _ => self.extreme().map_or(0, <[u8]>::len),
        }
    }

    pub fn into_owned(self) -> Summary<'static> {
        let content = match self.content {
            Content::Nothing => Content::Nothing,
            Content::Integer(sum) => Content::Integer(sum),
            Content::Decimal(sum) => Content::Decimal(sum),
            Content::Float(sum) => Content::Float(sum),
            Content::Moments(sums) => Content::Moments(sums),
            Content::Least(value) => Content::Least(value.into_owned().into()),
            Content::Greatest(value) => Content::Greatest(value.into_owned().into()),
        };
        Summary { count: self.count, content }
    }
}

/// `term` of each of `summaries`, as the aggregate operator would hold it for as many groups.
/// Their rows are those that are counted, so none is NULL. `first` is the call's first argument.
pub(super) fn accumulator(term: Term, first: usize, summaries: &[Summary]) -> Accumulator {
    let mut accumulator = Accumulator::new(term);
    accumulator.resize(summaries.len());
    let moment = match term {
        Term::Powers(_, power) => usize::from(power) - 1,
        Term::Products(..) => 1,
        _ if term == Term::Floats(first) => 0,
        _ => 2,
    };
    for (group, summary) in summaries.iter().enumerate() {
        match (&mut accumulator, &summary.content) {
            (Accumulator::Count(counts), _) if term == Term::Rows => counts[group] = summary.count,
            (Accumulator::Integer(sums), Content::Integer(sum)) => sums[group] = *sum,
            (Accumulator::Decimal(sums), Content::Decimal(sum)) => sums[group] = *sum,
            (Accumulator::Float(sums), Content::Float(sum)) => sums[group] = sum.clone(),
            (Accumulator::Float(sums), Content::Moments(moments)) => {
                sums[group] = moments[moment].clone();
            }
            _ => {}
        }
    }
    accumulator
}
