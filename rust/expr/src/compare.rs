//! Kernels for comparisons, `IN` lists and comparison keys.
//!
//! Order is total: the zeros are equal, NaN equals NaN and is greatest, and intervals compare by
//! their length. Lists and structs compare item by item, a NULL item being greatest. An `IN` list
//! is searched through a set that is built once.

use std::borrow::Cow;

use arrow_array::{Array, ArrayRef};
use arrow_buffer::{BooleanBuffer, Buffer, IntervalMonthDayNano};
use foldhash::HashSet;

use crate::array::{bytes, fixed_width, values};
use crate::calendar::DAY;
use crate::evaluate::valid_rows;
use crate::kernel::{Call, Input, nulls_of};
use crate::{Comparison, Expr, Interval, Type, Value, array_of};

pub(crate) fn compare(call: &mut Call, comparison: Comparison) -> ArrayRef {
    use Comparison::*;
    let (ty, left, right) = (call.arg_type(0), call.args[0].as_ref(), call.args[1].as_ref());
    let holds = match comparison {
        _ if *ty == Type::Null => BooleanBuffer::new_unset(call.rows),
        Lt | GtEq => test(Test::Less, ty, left, right),
        Gt | LtEq => test(Test::Less, ty, right, left),
        Eq | NotEq | Distinct | NotDistinct => test(Test::Equal, ty, left, right),
        Identical => test(Test::Identical, ty, left, right),
    };
    let holds = if comparison.is_strict() {
        holds
    } else {
        let (left, right) = (valid_rows(left, call.rows), valid_rows(right, call.rows));
        &(&holds & &(&left & &right)) | &!&(&left | &right)
    };
    call.booleans(if matches!(comparison, GtEq | LtEq | NotEq | Distinct) {
        !&holds
    } else {
        holds
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Test {
    Less,
    Equal,
    Identical,
}

fn test(test: Test, ty: &Type, left: &dyn Array, right: &dyn Array) -> BooleanBuffer {
    match (ty, test) {
        (Type::List(_) | Type::Struct(_) | Type::Map(_), _) => {
            let (left, right) = (all_values(left), all_values(right));
            let (left, right): (Vec<_>, Vec<_>) = (left.iter().collect(), right.iter().collect());
            pairs(&left, &right, |a, b| match test {
                Test::Less => a.order(b).is_lt(),
                Test::Equal => a.order(b).is_eq(),
                Test::Identical => a.is_identical(b),
            })
        }
        (Type::Int32 | Type::Date, _) => ordered::<i32>(test, values(left), values(right)),
        (Type::Int64 | Type::Time | Type::Timestamp | Type::TimestampTz, _)
        | (Type::Float64, Test::Identical) => ordered::<i64>(test, values(left), values(right)),
        (Type::Float32, Test::Identical) => ordered::<i32>(test, values(left), values(right)),
        (Type::Interval, Test::Identical) => {
            pairs::<IntervalMonthDayNano>(values(left), values(right), |a, b| a == b)
        }
        (Type::Float32 | Type::Float64, Test::Less) => {
            pairs(&f64::read(left), &f64::read(right), |a, b| (a < b) | (b.is_nan() & !a.is_nan()))
        }
        (Type::Float32 | Type::Float64, _) => {
            pairs(&f64::read(left), &f64::read(right), |a, b| (a == b) | (a.is_nan() & b.is_nan()))
        }
        (Type::Text | Type::Blob, Test::Equal | Test::Identical) if right.len() == 1 => {
            let wanted = <&[u8]>::read(right)[0];
            each_bytes(left, |value| same_bytes(value, wanted))
        }
        (Type::Text | Type::Blob | Type::Json, _) => {
            ordered(test, &<&[u8]>::read(left), &<&[u8]>::read(right))
        }
        _ => ordered(test, &keys(ty, left), &keys(ty, right)),
    }
}

pub(crate) fn all_values(array: &dyn Array) -> Vec<Value> {
    (0..array.len()).map(|row| Value::at(array, row)).collect()
}

/// Equality that settles most unequal pairs without calling `memcmp`.
#[inline]
fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && a.first() == b.first() && (a.len() < 2 || a == b)
}

/// Tests each value of a text or blob array.
#[inline]
pub(crate) fn each_bytes(array: &dyn Array, f: impl Fn(&[u8]) -> bool) -> BooleanBuffer {
    let (offsets, bytes) = bytes(array);
    BooleanBuffer::collect_bool(array.len(), |row| {
        f(&bytes[offsets[row] as usize..offsets[row + 1] as usize])
    })
}

/// Integers that are ordered as the values of a fixed-width or boolean array are.
pub(crate) fn keys<'a>(ty: &Type, array: &'a dyn Array) -> Cow<'a, [i128]> {
    match ty {
        Type::Interval => Interval::read(array).iter().map(|it| it.total_micros()).collect(),
        Type::Float32 | Type::Float64 => {
            let key = |bits: i64| i128::from(if bits < 0 { bits ^ i64::MAX } else { bits });
            f64::read(array).iter().map(|&it| key(normal_float(it).to_bits() as i64)).collect()
        }
        _ => i128::read(array),
    }
}

fn ordered<T: Copy + Ord>(test: Test, left: &[T], right: &[T]) -> BooleanBuffer {
    if test == Test::Less {
        pairs(left, right, |a, b| a < b)
    } else {
        pairs(left, right, |a, b| a == b)
    }
}

/// Tests pairs into bytes, which vectorises, and then packs those into bits.
fn pairs<T: Copy>(left: &[T], right: &[T], f: impl Fn(T, T) -> bool) -> BooleanBuffer {
    let mut flags = crate::kernel::zip(left, right, |a, b| u8::from(f(a, b)));
    let rows = flags.len();
    let (eights, rest) = flags.as_chunks::<8>();
    let (whole, last) = (eights.len(), rest.iter().rev().fold(0, |byte, flag| byte << 1 | flag));
    for index in 0..whole {
        let eight = u64::from_le_bytes(flags.as_chunks::<8>().0[index]);
        // The product gathers the low bit of each byte in the top byte.
        flags[index] = (eight.wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
    }
    flags.truncate(whole);
    flags.push(last);
    flags.shrink_to_fit();
    BooleanBuffer::new(Buffer::from_vec(flags), 0, rows)
}

/// The members of an `IN` list, other than NULL.
enum Members {
    FewBytes(Vec<Box<[u8]>>),
    Bytes(HashSet<Box<[u8]>>),
    FewKeys(Vec<i128>),
    Keys(HashSet<i128>),
    Sorted(Vec<Value>),
}

impl Members {
    /// The members, and whether NULL is listed too.
    fn new(ty: &Type, list: &[Expr]) -> (Self, bool) {
        const FEW: usize = 8;
        let listed = list.iter().filter_map(Expr::as_literal);
        let mut members: Vec<Value> = listed.filter(|it| **it != Value::Null).cloned().collect();
        let (array, few) = (array_of(ty, &members), members.len() <= FEW);
        let boxed = || <&[u8]>::read(&*array).into_owned().into_iter().map(Box::from);
        let set = match ty {
            _ if ty.is_nested() || *ty == Type::Json => {
                members.sort_by(Value::order);
                Self::Sorted(members.clone())
            }
            Type::Text | Type::Blob if few => Self::FewBytes(boxed().collect()),
            Type::Text | Type::Blob => Self::Bytes(boxed().collect()),
            _ if few => Self::FewKeys(keys(ty, &*array).into_owned()),
            _ => Self::Keys(keys(ty, &*array).iter().copied().collect()),
        };
        (set, members.len() < list.len())
    }
}

pub(crate) fn in_list(call: &mut Call) -> ArrayRef {
    let (ty, array, rows) = (call.arg_type(0), call.args[0].as_ref(), call.rows);
    if *ty == Type::Null {
        return array_of(&Type::Bool, &[Value::Null]);
    }
    let (members, has_null) = call.expr.prepared(|| Members::new(ty, &call.expr.args()[1..]));
    let found = match members {
        Members::FewBytes(few) => each_bytes(array, |it| few.iter().any(|one| same_bytes(one, it))),
        Members::Bytes(set) => each_bytes(array, |it| set.contains(it)),
        Members::FewKeys(few) if matches!(ty, Type::Int32 | Type::Date) => {
            any_of(values(array), few.iter().map(|&one| one as i32))
        }
        Members::FewKeys(few) if *ty == Type::Int64 => {
            any_of(values(array), few.iter().map(|&one| one as i64))
        }
        Members::FewKeys(few) => {
            let keys = keys(ty, array);
            let any = |key| few.iter().fold(false, |found, &one| found | (one == key));
            BooleanBuffer::collect_bool(rows, |row| any(keys[row]))
        }
        Members::Sorted(sorted) => BooleanBuffer::collect_bool(rows, |row| {
            let value = Value::at(array, row);
            sorted.binary_search_by(|member| member.order(&value)).is_ok()
        }),
        Members::Keys(set) => {
            let keys = keys(ty, array);
            BooleanBuffer::collect_bool(rows, |row| set.contains(&keys[row]))
        }
    };
    call.nulls = nulls_of(array, rows);
    if *has_null {
        call.keep_only(found.clone());
    }
    call.booleans(found)
}

/// One vectorised pass for each member, which for a few beats one pass that searches.
fn any_of<T: Copy + Ord>(values: &[T], members: impl Iterator<Item = T>) -> BooleanBuffer {
    let each = members.map(|member| ordered(Test::Equal, values, &[member]));
    each.reduce(|a, b| &a | &b).unwrap_or_else(|| BooleanBuffer::new_unset(values.len()))
}

pub(crate) fn normalize(call: &mut Call) -> ArrayRef {
    match call.ty() {
        Type::Float32 | Type::Float64 => {
            call.finish(call.arg::<f64>(0).0.iter().map(|&it| normal_float(it)).collect())
        }
        Type::Interval => {
            let intervals = call.arg::<Interval>(0);
            let normal = intervals.0.iter().map(|&it| normal_interval(it).to_arrow());
            fixed_width(call.ty(), Buffer::from_vec(normal.collect()), call.nulls.clone())
        }
        ty if ty.is_nested() => call.map_values(|args| Ok(normal_value(&args[0]))),
        _ => call.args[0].clone(),
    }
}

fn normal_value(value: &Value) -> Value {
    match value {
        Value::Float(value) => Value::Float(normal_float(*value)),
        Value::Interval(value) => Value::Interval(normal_interval(*value)),
        Value::List(items) => Value::List(items.iter().map(normal_value).collect()),
        Value::Struct(items) => Value::Struct(items.iter().map(normal_value).collect()),
        other => other.clone(),
    }
}

fn normal_float(value: f64) -> f64 {
    if value.is_nan() { f64::NAN } else { value + 0.0 }
}

/// The interval of the same length with as many months, and then days, as fit. Its parts are
/// ordered as the lengths are.
fn normal_interval(interval: Interval) -> Interval {
    let mut rest = interval.total_micros();
    let mut carry = |unit: i128| {
        let count = rest.div_euclid(unit).clamp(i32::MIN.into(), i32::MAX.into());
        rest -= count * unit;
        count as i32
    };
    let (months, days) = (carry(30 * i128::from(DAY)), carry(DAY.into()));
    Interval { months, days, micros: rest as i64 }
}
