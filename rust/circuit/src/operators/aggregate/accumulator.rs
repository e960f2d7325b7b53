//! Linear summaries of groups: counts and exact sums, which a negative weight simply undoes.
//!
//! Integer sums wrap in a width that the total of any real group fits, so they may pass through
//! any value on the way.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Decimal128Type, Float64Type, Int64Type, Time64MicrosecondType, TimestampMicrosecondType,
};
use arrow_array::{Array, ArrowPrimitiveType, downcast_integer};
use arrow_buffer::i256;
use arrow_schema::DataType;
use everview_expr::{Result, cancel};
use everview_store::{Batch, add_weights};

use super::exact::ExactSum;
use super::logarithm::logarithm;
use super::short::{read_short, write_short};

/// What is summed. Calls that need the same term share it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Term {
    Rows,
    /// NULLs are counted instead of values, so that a column without any costs nothing.
    Nulls(usize),
    Integers(usize),
    Decimals(usize),
    Floats(usize),
    Products(usize, usize),
    Powers(usize, u8),
    /// Of the sizes of floats that are finite and not zero.
    Logarithms(usize),
    /// Counts the floats of one kind.
    Kind(usize, FloatKind),
    /// Counts the integers in which one bit is set.
    Bit(usize, u8),
}

/// What a logarithm cannot tell of a float.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FloatKind {
    Negative,
    Zero,
    Infinite,
    Nan,
}

impl FloatKind {
    fn includes(self, value: f64) -> bool {
        match self {
            Self::Negative => value.is_sign_negative(),
            Self::Zero => value == 0.0,
            Self::Infinite => value.is_infinite(),
            Self::Nan => value.is_nan(),
        }
    }
}

/// One term's value for each group.
pub(crate) enum Accumulator {
    Count(Vec<i64>),
    Integer(Vec<i128>),
    Decimal(Vec<i256>),
    Float(Vec<ExactSum>),
}

/// Calls `add` with the group, value and weight of each row whose `column` is not NULL.
#[inline]
fn each_value<T: ArrowPrimitiveType>(
    rows: &Batch,
    column: usize,
    groups: &[u32],
    mut add: impl FnMut(usize, T::Native, i64),
) {
    let values = rows.columns[column].as_primitive::<T>();
    match values.nulls().filter(|nulls| nulls.null_count() > 0) {
        None => {
            let rows = groups.iter().zip(values.values()).zip(&rows.weights);
            rows.for_each(|((&group, &value), &weight)| add(group as usize, value, weight));
        }
        Some(nulls) => {
            for row in nulls.valid_indices() {
                add(groups[row] as usize, values.value(row), rows.weights[row]);
            }
        }
    }
}

impl Accumulator {
    pub fn new(term: Term) -> Self {
        match term {
            Term::Rows | Term::Nulls(_) | Term::Kind(..) | Term::Bit(..) => Self::Count(Vec::new()),
            Term::Integers(_) => Self::Integer(Vec::new()),
            Term::Decimals(_) | Term::Logarithms(_) => Self::Decimal(Vec::new()),
            Term::Floats(_) | Term::Products(..) | Term::Powers(..) => Self::Float(Vec::new()),
        }
    }

    pub fn resize(&mut self, groups: usize) {
        match self {
            Self::Count(counts) => counts.resize(groups, 0),
            Self::Integer(sums) => sums.resize(groups, 0),
            Self::Decimal(sums) => sums.resize(groups, i256::ZERO),
            Self::Float(sums) => sums.resize_with(groups, ExactSum::default),
        }
    }

    /// Adds `term` of each of `rows` to its group.
    pub fn add(&mut self, term: Term, rows: &Batch, groups: &[u32]) -> Result<()> {
        match (self, term) {
            (Self::Count(counts), Term::Rows) => {
                for (&group, &weight) in groups.iter().zip(&rows.weights) {
                    counts[group as usize] = add_weights(counts[group as usize], weight)?;
                }
            }
            (Self::Count(counts), Term::Nulls(column)) => {
                if let Some(nulls) =
                    rows.columns[column].logical_nulls().filter(|n| n.null_count() > 0)
                {
                    for row in (!nulls.inner()).set_indices() {
                        let count = &mut counts[groups[row] as usize];
                        *count = add_weights(*count, rows.weights[row])?;
                    }
                }
            }
            (Self::Integer(sums), Term::Integers(column)) => {
                let add = |group: usize, value: i64, weight: i64| {
                    sums[group] = sums[group].wrapping_add(i128::from(value) * i128::from(weight));
                };
                match rows.columns[column].data_type() {
                    DataType::Time64(_) => {
                        each_value::<Time64MicrosecondType>(rows, column, groups, add)
                    }
                    DataType::Timestamp(..) => {
                        each_value::<TimestampMicrosecondType>(rows, column, groups, add)
                    }
                    _ => each_value::<Int64Type>(rows, column, groups, add),
                }
            }
            (Self::Decimal(sums), Term::Decimals(column)) => {
                each_value::<Decimal128Type>(rows, column, groups, |group, value, weight| {
                    let value = i256::from_i128(value);
                    let term = if weight == 1 { value } else { value.wrapping_mul(weight.into()) };
                    sums[group] = sums[group].wrapping_add(term);
                });
            }
            (Self::Float(sums), Term::Floats(column)) => {
                each_value::<Float64Type>(rows, column, groups, |group, value, weight| {
                    sums[group].add(value, weight);
                });
            }
            (Self::Float(sums), Term::Products(a, b)) => {
                let [a, b] =
                    [a, b].map(|column| rows.columns[column].as_primitive::<Float64Type>());
                for ((pair, &group), &weight) in a.iter().zip(b).zip(groups).zip(&rows.weights) {
                    if let (Some(a), Some(b)) = pair {
                        sums[group as usize].add_product(a, b, weight);
                    }
                }
            }
            (Self::Float(sums), Term::Powers(column, power)) => {
                each_value::<Float64Type>(rows, column, groups, |group, value, weight| {
                    sums[group].add_power(value, power, weight);
                });
            }
            (Self::Decimal(sums), Term::Logarithms(column)) => {
                each_value::<Float64Type>(rows, column, groups, |group, value, weight| {
                    if value.is_finite() && value != 0.0 {
                        let term = logarithm(value).wrapping_mul(weight.into());
                        sums[group] = sums[group].wrapping_add(term);
                    }
                });
            }
            (Self::Count(counts), Term::Kind(column, kind)) => {
                each_value::<Float64Type>(rows, column, groups, |group, value, weight| {
                    counts[group] =
                        counts[group].wrapping_add(i64::from(kind.includes(value)) * weight);
                });
            }
            (Self::Count(counts), Term::Bit(column, bit)) => {
                macro_rules! count_bit {
                    ($integer:ty) => {
                        each_value::<$integer>(rows, column, groups, |group, value, weight| {
                            let ones = (value >> bit & 1) as i64 * weight;
                            counts[group] = counts[group].wrapping_add(ones);
                        })
                    };
                }
                downcast_integer! {
                    rows.columns[column].data_type() => (count_bit),
                    _ => unreachable!("only integers have bits"),
                }
            }
            _ => unreachable!("an accumulator is made for its term"),
        }
        Ok(())
    }

    /// Adds each group of `other` to the one here that `groups` gives for it.
    pub fn merge(&mut self, other: &Self, groups: &[u32]) -> Result<()> {
        let groups = groups.iter().map(|&group| group as usize);
        match (self, other) {
            (Self::Count(counts), Self::Count(more)) => {
                for (group, &more) in groups.zip(more) {
                    counts[group] = add_weights(counts[group], more)?;
                }
            }
            (Self::Integer(sums), Self::Integer(more)) => {
                groups
                    .zip(more)
                    .for_each(|(group, &more)| sums[group] = sums[group].wrapping_add(more));
            }
            (Self::Decimal(sums), Self::Decimal(more)) => {
                groups
                    .zip(more)
                    .for_each(|(group, &more)| sums[group] = sums[group].wrapping_add(more));
            }
            (Self::Float(sums), Self::Float(more)) => {
                for (turn, (group, more)) in groups.zip(more).enumerate() {
                    cancel::check_at(turn)?;
                    sums[group].merge(more);
                }
            }
            _ => unreachable!("only accumulators of one term are merged"),
        }
        Ok(())
    }

    /// Adds each of its last groups, which stay as they are, to the one that `groups` gives for it.
    pub fn add_last_to(&mut self, groups: &[u32]) -> Result<()> {
        fn each<T>(
            all: &mut [T],
            groups: &[u32],
            add: impl Fn(&mut T, &T) -> Result<()>,
        ) -> Result<()> {
            let (first, last) = all.split_at_mut(all.len() - groups.len());
            groups
                .iter()
                .zip(last)
                .try_for_each(|(&group, more)| add(&mut first[group as usize], more))
        }
        fn each_sum<T>(all: &mut [T], groups: &[u32], add: impl Fn(&mut T, &T)) -> Result<()> {
            each(all, groups, |sum, more| {
                add(sum, more);
                Ok(())
            })
        }
        match self {
            Self::Count(counts) => each(counts, groups, |count, &more| {
                add_weights(*count, more).map(|sum| *count = sum)
            }),
            Self::Integer(sums) => {
                each_sum(sums, groups, |sum, &more| *sum = sum.wrapping_add(more))
            }
            Self::Decimal(sums) => {
                each_sum(sums, groups, |sum, &more| *sum = sum.wrapping_add(more))
            }
            Self::Float(sums) => each_sum(sums, groups, ExactSum::merge),
        }
    }

    #[inline]
    pub fn write(&self, group: usize, bytes: &mut Vec<u8>) {
        match self {
            Self::Count(counts) => write_short(counts[group].into(), bytes),
            Self::Integer(sums) => write_short(sums[group], bytes),
            Self::Decimal(sums) => {
                let (low, high) = sums[group].to_parts();
                write_short(low as i128, bytes);
                write_short(high ^ (low as i128 >> 127), bytes);
            }
            Self::Float(sums) => sums[group].write(bytes),
        }
    }

    /// Appends a group from the front of `bytes`.
    #[inline]
    pub fn read(&mut self, bytes: &mut &[u8]) -> Option<()> {
        match self {
            Self::Count(counts) => counts.push(read_short(bytes)? as i64),
            Self::Integer(sums) => sums.push(read_short(bytes)?),
            Self::Decimal(sums) => {
                let (low, high) = (read_short(bytes)?, read_short(bytes)?);
                sums.push(i256::from_parts(low as u128, high ^ (low >> 127)));
            }
            Self::Float(sums) => sums.push(ExactSum::read(bytes)?),
        }
        Some(())
    }

    pub fn counts(&self) -> &[i64] {
        let Self::Count(counts) = self else { unreachable!("this term is a count") };
        counts
    }

    pub fn floats(&self) -> &[ExactSum] {
        let Self::Float(sums) = self else { unreachable!("this term is a float sum") };
        sums
    }
}
