//! The aggregates that are the values at some ranks of their group: extremes, quantiles, the first
//! and the last, and lists.

use arrow_array::ArrayRef;
use everview_expr::{Error, Field, Interval, Result, Type, Value, array_of, list_array};
use everview_plan::{AggregateCall, AggregateFunction, Between, Quantile, SortKey};
use everview_store::{Batch, Codec, Keys, Range};

use crate::failures::Reporter;
use crate::operators::direction;

const MOST_BYTES: usize = 2 << 30;
const MOST_ELEMENTS: i64 = 100_000_000;
const DAY: i128 = 86_400_000_000;

/// What a trace holds: for each row whose `gate` is not NULL, its group's key and then `keys`.
pub(super) struct Order {
    gate: usize,
    keys: Vec<SortKey>,
    codec: Codec,
    types: Vec<Type>,
}

impl Order {
    /// The trace's keys for `rows`, whose groups' keys are their `group` columns, and their weights.
    pub fn encode(
        &self,
        rows: &Batch,
        group: &[usize],
        group_codec: &Codec,
    ) -> Result<(Keys, Batch)> {
        let columns: Vec<usize> =
            group.iter().copied().chain(self.keys.iter().map(|key| key.column)).collect();
        let mut kept = rows.project(&columns);
        if let Some(nulls) = rows.columns[self.gate].logical_nulls() {
            kept = kept.filter(|row| nulls.is_valid(row))?;
        }
        let (group, keys) = kept.columns.split_at(group.len());
        Ok((Codec::encode_all(&[(group_codec, group), (&self.codec, keys)], kept.len())?, kept))
    }

    /// What stands for a row in a group that has none.
    fn nulls(&self) -> Result<Keys> {
        let nulls: Vec<_> = self.types.iter().map(|ty| array_of(ty, &[Value::Null])).collect();
        self.codec.encode(&nulls, 1)
    }
}

/// A call that reads a trace.
pub(super) struct Ranked {
    function: AggregateFunction,
    ty: Type,
    /// Which of the operator's orders and traces it reads.
    pub trace: usize,
    /// Which key of that order is its value.
    value: usize,
}

impl Ranked {
    /// `None` unless `call` is one of these aggregates. Its order is added to `orders` if need be.
    pub fn new(call: &AggregateCall, input: &[Field], orders: &mut Vec<Order>) -> Option<Self> {
        use AggregateFunction::{Max, Min, Quantile};
        let (mut keys, column) = match call.function {
            Min | Max | Quantile(_) => (Vec::new(), call.args[0]),
            _ => (call.order()?, call.args[1]),
        };
        let value = keys.iter().position(|key| key.column == column).unwrap_or_else(|| {
            keys.push(SortKey::ascending(column));
            keys.len() - 1
        });
        let gate = call.args[0];
        let known = orders.iter().position(|order| order.gate == gate && order.keys == keys);
        let trace = known.unwrap_or_else(|| {
            let types: Vec<Type> = keys.iter().map(|key| input[key.column].ty.clone()).collect();
            let codec = Codec::new(types.iter().cloned().zip(keys.iter().map(direction)));
            orders.push(Order { gate, keys, codec, types });
            orders.len() - 1
        });
        Some(Self { function: call.function, ty: call.ty.clone(), trace, value })
    }

    pub fn reads_whole_group(&self) -> bool {
        matches!(self.function, AggregateFunction::List(_, None))
    }

    /// The result for each of `groups`: its range of the trace, and the length of its key.
    pub fn finish(
        &self,
        order: &Order,
        groups: &[(Range, usize)],
        reporter: Reporter,
    ) -> Result<ArrayRef> {
        match self.function {
            AggregateFunction::List(_, limit) => self.lists(groups, order, limit, reporter),
            _ => self.values(groups, order),
        }
    }

    fn values(&self, groups: &[(Range, usize)], order: &Order) -> Result<ArrayRef> {
        let null = order.nulls()?;
        let interpolates = matches!(
            self.function,
            AggregateFunction::Quantile(Quantile { between: Between::Interpolated, .. })
        );
        let (mut near, mut far, mut fractions) = (Vec::new(), Vec::new(), Vec::new());
        for &(ref range, start) in groups {
            let count = range.weight();
            let (is_reversed, rank, fraction) = self.rank(count);
            let value = |rank| match count {
                0 => Ok(null.get(0)),
                _ if is_reversed => range.select(count - 1 - rank).map(|key| &key[start..]),
                _ => range.select(rank).map(|key| &key[start..]),
            };
            near.push(value(rank)?);
            if interpolates {
                far.push(if fraction > 0.0 { value(rank + 1)? } else { near[near.len() - 1] });
                fractions.push(fraction);
            }
        }
        let near = order.codec.decode(&mut near)?.swap_remove(self.value);
        if !interpolates {
            return Ok(near);
        }
        let far = order.codec.decode(&mut far)?.swap_remove(self.value);
        let between = |(row, &fraction)| {
            interpolate(Value::at(&near, row), Value::at(&far, row), fraction, &self.ty)
        };
        Ok(array_of(&self.ty, &fractions.iter().enumerate().map(between).collect::<Vec<_>>()))
    }

    fn lists(
        &self,
        groups: &[(Range, usize)],
        order: &Order,
        limit: Option<u64>,
        reporter: Reporter,
    ) -> Result<ArrayRef> {
        let (mut elements, mut lengths) = (Vec::new(), Vec::new());
        for &(ref range, start) in groups {
            let length = range.weight().clamp(0, limit.map_or(i64::MAX, |limit| limit as i64));
            if length > MOST_ELEMENTS {
                return Err(Error::limit(format!(
                    "cannot gather more than {MOST_ELEMENTS} values of a group"
                )));
            }
            let mut bytes = 0_usize;
            range.each(0, length, &mut |key, copies| {
                bytes = bytes.saturating_add((key.len() - start).saturating_mul(copies as usize));
                if bytes <= MOST_BYTES {
                    elements.extend(std::iter::repeat_n(&key[start..], copies as usize));
                }
            })?;
            if bytes > MOST_BYTES {
                return Err(Error::limit("cannot gather more than 2 GiB of values of a group"));
            }
            lengths.push(length as usize);
        }
        reporter.count(elements.len());
        let elements = order.codec.decode(&mut elements)?.swap_remove(self.value);
        let nulls =
            lengths.contains(&0).then(|| lengths.iter().map(|&length| length > 0).collect());
        Ok(list_array(&self.ty, lengths, elements, nulls))
    }

    /// Whether ranks count from the end, the rank wanted among `count` values, and how far towards
    /// the next one.
    fn rank(&self, count: i64) -> (bool, i64, f64) {
        use AggregateFunction::{Last, Max};
        let AggregateFunction::Quantile(Quantile { fraction, descending, between }) = self.function
        else {
            return (matches!(self.function, Max | Last(_)), 0, 0.0);
        };
        let last = (count - 1).max(0);
        let place = last as f64 * fraction;
        let rank = match between {
            Between::Covering => last - (count as f64 - fraction * count as f64).floor() as i64,
            Between::Interpolated | Between::Lower => place as i64,
            Between::Higher => place.ceil() as i64,
            Between::Nearest => place.round() as i64,
        };
        (descending, rank.clamp(0, last), if rank < last { place.fract() } else { 0.0 })
    }
}

/// The value `fraction` of the way from `near` to `far`, rounded as DuckDB rounds it.
fn interpolate(near: Value, far: Value, fraction: f64, ty: &Type) -> Value {
    /// The greatest size up to which a float holds every integer.
    const EXACT: u128 = 1 << 53;
    let blend =
        |a: f64, b: f64| if fraction == 0.0 { a } else { a * (1.0 - fraction) + b * fraction };
    let advance = |a: i128, b: i128, round: fn(f64) -> f64| {
        let distance = (round(b.abs_diff(a) as f64 * fraction) as u128).min(b.abs_diff(a));
        if a < b { a.wrapping_add_unsigned(distance) } else { a.wrapping_sub_unsigned(distance) }
    };
    match (near, far) {
        (Value::Float(a), Value::Float(b)) => Value::Float(blend(a, b)),
        (Value::Int(a), Value::Int(b)) => match ty {
            _ if ty.is_float() => Value::Float(blend(a as f64, b as f64)),
            Type::Decimal(..=18, _) if a.unsigned_abs().max(b.unsigned_abs()) <= EXACT => {
                Value::Int(blend(a as f64, b as f64) as i128)
            }
            Type::Decimal(..) => Value::Int(advance(a, b, f64::trunc)),
            _ => Value::Int(advance(a, b, f64::round)),
        },
        (Value::Interval(a), Value::Interval(b)) if fraction > 0.0 => {
            let micros = advance(a.total_micros(), b.total_micros(), f64::round);
            let days = (micros / DAY).clamp(i32::MIN.into(), i32::MAX.into());
            let months = ((micros / DAY - days) / 30) as i32;
            Value::Interval(Interval { months, days: days as i32, micros: (micros % DAY) as i64 })
        }
        (near, _) => near,
    }
}
