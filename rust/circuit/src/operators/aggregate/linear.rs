//! The aggregates that follow from counts and sums.

use std::sync::Arc;

use arrow_array::{ArrayRef, Decimal128Array, Float64Array, Int64Array};
use arrow_buffer::i256;
use everview_expr::{Failure, Type, array_of};
use everview_plan::{AggregateCall, AggregateFunction};
use num_traits::ToPrimitive;

use super::accumulator::{Accumulator, Term};
use super::derived;
use super::exact::{Dyadic, ExactSum};

/// A call, with the positions of the terms that it needs.
pub(crate) struct Linear {
    function: AggregateFunction,
    ty: Type,
    /// What a decimal's unscaled sum is divided by.
    unit: f64,
    nulls: Option<usize>,
    sum: usize,
    squares: usize,
    /// Those of an aggregate that is finished in [`derived`].
    derived: Vec<usize>,
}

/// The position of `term`, which is added if need be. `Rows` is always first.
pub(crate) fn position_of(term: Term, terms: &mut Vec<Term>) -> usize {
    terms.iter().position(|&known| known == term).unwrap_or_else(|| {
        terms.push(term);
        terms.len() - 1
    })
}

impl Linear {
    pub fn new(call: &AggregateCall, argument_type: Option<&Type>, terms: &mut Vec<Term>) -> Self {
        use AggregateFunction::{Avg, Sum, VarPop, VarSamp};
        let (function, ty) = (call.function, call.ty.clone());
        let mut linear =
            Self { function, ty, unit: 1.0, nulls: None, sum: 0, squares: 0, derived: Vec::new() };
        let (Some(&column), Some(argument_type)) = (call.args.first(), argument_type) else {
            return linear;
        };
        linear.nulls = Some(position_of(Term::Nulls(column), terms));
        let derived = derived::terms_of(call).into_iter().flatten();
        linear.derived = derived.map(|term| position_of(term, terms)).collect();
        if matches!(function, Sum | Avg | VarSamp | VarPop) {
            let sum = match argument_type {
                Type::Decimal(_, scale) => {
                    linear.unit = 10_i128.pow((*scale).into()) as f64;
                    Term::Decimals(column)
                }
                Type::Int64 => Term::Integers(column),
                _ => Term::Floats(column),
            };
            linear.sum = position_of(sum, terms);
        }
        if matches!(function, VarSamp | VarPop) {
            linear.squares = position_of(Term::Products(column, column), terms);
        }
        linear
    }

    /// The result for each of `groups`. Failures are by position among those.
    pub fn finish(
        &self,
        terms: &[Accumulator],
        groups: &[u32],
        failures: &mut Vec<Failure>,
    ) -> ArrayRef {
        use AggregateFunction::{Avg, Sum, VarPop, VarSamp};
        let (rows, nulls) = (terms[0].counts(), self.nulls.map(|nulls| terms[nulls].counts()));
        let count = |group: usize| rows[group] - nulls.map_or(0, |nulls| nulls[group]);
        let groups = groups.iter().map(|&group| group as usize);
        let filled = groups.clone().map(|group| (count(group) > 0).then_some(group));
        if !self.derived.is_empty() {
            let terms: Vec<_> = self.derived.iter().map(|&term| &terms[term]).collect();
            let value =
                |group| derived::finish(self.function, &self.ty, &terms, group, count(group));
            let values = filled.map(|group| group.map(value).unwrap_or_default());
            return array_of(&self.ty, &values.collect::<Vec<_>>());
        }
        let floats = |value: &dyn Fn(usize, f64) -> Option<f64>| -> ArrayRef {
            Arc::new(Float64Array::from_iter(
                filled.clone().map(|group| value(group?, count(group?) as f64)),
            ))
        };
        let mut overflow = |row: usize| {
            let message = format!("the sum is out of range for {}", self.ty).into();
            failures.push(Failure { row: row as u32, message });
        };
        match (self.function, &terms[self.sum]) {
            (Sum, Accumulator::Integer(sums)) => {
                let sum = |(row, group): (usize, Option<usize>)| {
                    i64::try_from(sums[group?]).inspect_err(|_| overflow(row)).ok()
                };
                Arc::new(Int64Array::from_iter(filled.enumerate().map(sum)))
            }
            (Sum, Accumulator::Decimal(sums)) => {
                let sum = |(row, group): (usize, Option<usize>)| {
                    let sum =
                        sums[group?].to_i128().filter(|sum| sum.unsigned_abs() < 10_u128.pow(38));
                    sum.ok_or_else(|| overflow(row)).ok()
                };
                Arc::new(
                    Decimal128Array::from_iter(filled.enumerate().map(sum))
                        .with_data_type(self.ty.arrow()),
                )
            }
            (Sum, Accumulator::Float(sums)) => floats(&|group, _| Some(sums[group].over(1.0))),
            (Avg, Accumulator::Integer(sums)) => {
                floats(&|group, count| Some(sums[group] as f64 / count))
            }
            (Avg, Accumulator::Decimal(sums)) => {
                floats(&|group, count| Some(to_float(sums[group])? / (count * self.unit)))
            }
            (Avg, Accumulator::Float(sums)) => {
                floats(&|group, count| Some(sums[group].over(count)))
            }
            (VarSamp | VarPop, Accumulator::Float(sums)) => floats(&|group, rows| {
                let freedom = rows - f64::from(self.function == VarSamp);
                let squares = &terms[self.squares].floats()[group];
                (freedom > 0.0).then(|| spread(count(group), &sums[group], squares, rows * freedom))
            }),
            _ => Arc::new(Int64Array::from_iter_values(groups.map(count))),
        }
    }
}

fn to_float(value: i256) -> Option<f64> {
    value.to_i128().map(|narrow| narrow as f64).or_else(|| value.to_f64())
}

/// `(n Σx² − (Σx)²) / divisor`, whose subtraction is exact however close its terms are.
fn spread(count: i64, sum: &ExactSum, squares: &ExactSum, divisor: f64) -> f64 {
    let (Ok(sum), Ok(squares)) = (sum.value(), squares.value()) else {
        // One value has no spread, even if it is not finite.
        return if count == 1 { 0.0 } else { f64::NAN };
    };
    let mut spread = squares.times(&Dyadic::new(count, 0));
    spread.add(sum.times(&sum).times(&Dyadic::new(-1, 0)));
    spread.over(divisor)
}
