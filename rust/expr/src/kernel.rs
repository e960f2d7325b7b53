//! What a kernel is given, and the loops that turn a function of one row into one of columns.
//!
//! Each argument has either one value for every row, or a single value that stands for them all.
//! A kernel reports the rows on which it fails; what it leaves in them means nothing.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::builder::LargeStringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, LargeBinaryArray};
use arrow_buffer::{BooleanBuffer, Buffer, IntervalMonthDayNano, NullBuffer};
use arrow_schema::DataType;

use crate::allowance::Allowance;
use crate::array::{bytes, fixed_width, integers, values, with_integers};
use crate::{Expr, Failure, Interval, Type, Value, array_of};

/// One row's result, or the message of its failure.
pub(crate) type Outcome<T> = Result<T, String>;

/// Why gathering values with Arrow's kernels cannot fail.
pub(crate) const IN_RANGE: &str = "the positions are in range, and offsets have 64 bits";

/// One application of a node's kernel to its evaluated arguments.
pub(crate) struct Call<'a> {
    pub expr: &'a Expr,
    pub args: &'a [ArrayRef],
    /// The length of the result: 1 if every argument is a single value.
    pub rows: usize,
    /// The rows whose result is NULL. For a strict operation, those with a NULL argument.
    pub nulls: Option<NullBuffer>,
    pub failures: Vec<Failure>,
    /// Once it is spent, the result means nothing.
    pub allowance: Allowance,
}

/// An argument's values, by row.
pub(crate) struct Values<'a, T: Clone>(pub Cow<'a, [T]>);

impl<T: Copy> Values<'_, T> {
    #[inline]
    pub fn at(&self, row: usize) -> T {
        self.0[if self.0.len() == 1 { 0 } else { row }]
    }
}

/// Which of `rows` rows are NULL in an argument, if any is.
pub(crate) fn nulls_of(array: &dyn Array, rows: usize) -> Option<NullBuffer> {
    let nulls = array.logical_nulls().filter(|nulls| nulls.null_count() > 0)?;
    Some(if array.len() == rows { nulls } else { NullBuffer::new_null(rows) })
}

/// Applies `f` to pairs in a loop that the compiler can vectorise.
#[inline]
pub(crate) fn zip<T: Copy, R>(left: &[T], right: &[T], mut f: impl FnMut(T, T) -> R) -> Vec<R> {
    match (left, right) {
        (_, &[right]) => left.iter().map(|&left| f(left, right)).collect(),
        (&[left], _) => right.iter().map(|&right| f(left, right)).collect(),
        _ => left.iter().zip(right).map(|(&left, &right)| f(left, right)).collect(),
    }
}

impl<'a> Call<'a> {
    pub fn new(expr: &'a Expr, args: &'a [ArrayRef]) -> Self {
        let rows = args.iter().map(|arg| arg.len()).max().unwrap_or(1);
        let mut nulls = None;
        if expr.op().is_strict() {
            for more in args.iter().filter_map(|arg| nulls_of(arg, rows)) {
                nulls = NullBuffer::union(nulls.as_ref(), Some(&more));
            }
        }
        Self { expr, args, rows, nulls, failures: Vec::new(), allowance: Allowance::UNLIMITED }
    }

    /// The type of the result.
    pub fn ty(&self) -> &'a Type {
        self.expr.ty()
    }

    pub fn arg_type(&self, index: usize) -> &'a Type {
        self.expr.args()[index].ty()
    }

    pub fn arg<A: Input<'a>>(&self, index: usize) -> Values<'a, A> {
        Values(A::read(self.args[index].as_ref()))
    }

    /// An optional argument.
    pub fn arg_or<A: Input<'a>>(&self, index: usize, default: A) -> Values<'a, A> {
        if index < self.args.len() { self.arg(index) } else { Values(vec![default].into()) }
    }

    pub fn is_null(&self, index: usize, row: usize) -> bool {
        let arg = &self.args[index];
        *arg.data_type() == DataType::Null || arg.is_null(if arg.len() == 1 { 0 } else { row })
    }

    #[inline]
    fn wants(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    #[cold]
    pub fn fail(&mut self, row: usize, message: String) {
        if self.wants(row) {
            self.failures.push(Failure { row: row as u32, message: message.into() });
        }
    }

    /// Gives up before any row is computed if their `bytes` together are too many.
    pub fn foresee(&mut self, bytes: impl Fn(usize) -> usize) {
        let wanted = (0..self.rows).filter(|&row| self.wants(row));
        let total = wanted.map(bytes).fold(0, usize::saturating_add);
        self.allowance.foresee(total, self.args);
    }

    /// Makes the result NULL where `valid` is unset.
    pub fn keep_only(&mut self, valid: BooleanBuffer) {
        self.nulls = NullBuffer::union(self.nulls.as_ref(), Some(&NullBuffer::new(valid)));
    }

    /// The result array that holds `values`.
    pub fn finish<R: Output>(&mut self, values: Vec<R>) -> ArrayRef {
        R::write(values, self)
    }

    pub fn booleans(&self, values: BooleanBuffer) -> ArrayRef {
        Arc::new(BooleanArray::new(values, self.nulls.clone()))
    }

    /// Computes each row that is not already known to be NULL.
    #[inline]
    pub fn each<R: Output>(&mut self, mut f: impl FnMut(usize) -> Outcome<R>) -> ArrayRef {
        let results = (0..self.rows).map(|row| {
            if !self.wants(row) || (R::ALLOCATES && self.allowance.is_spent()) {
                return R::default();
            }
            let result = f(row).unwrap_or_else(|message| {
                self.fail(row, message);
                R::default()
            });
            if R::ALLOCATES {
                self.allowance.claim(result.bytes(), self.args);
            }
            result
        });
        let mut results: Vec<R> = results.collect();
        if self.allowance.is_spent() {
            results.fill_with(R::default);
        }
        self.finish(results)
    }

    /// Computes each row from its arguments' values: slower than the other loops, but for any type.
    pub fn map_values<R: Output>(&mut self, mut f: impl FnMut(&[Value]) -> Outcome<R>) -> ArrayRef {
        let arrays = self.args;
        let mut values: Vec<Value> = arrays.iter().map(|array| Value::at(array, 0)).collect();
        self.each(|row| {
            for (value, array) in values.iter_mut().zip(arrays) {
                if row > 0 && array.len() > 1 {
                    *value = Value::at(array, row);
                }
            }
            f(&values)
        })
    }

    /// An argument with a value for every row.
    pub fn spread(&self, index: usize) -> ArrayRef {
        crate::evaluate::repeated(self.args[index].clone(), self.rows).expect(IN_RANGE)
    }

    pub fn map<A: Input<'a>, R: Output>(&mut self, mut f: impl FnMut(A) -> Outcome<R>) -> ArrayRef {
        let a = self.arg(0);
        self.each(|row| f(a.at(row)))
    }

    pub fn map2<A: Input<'a>, B: Input<'a>, R: Output>(
        &mut self,
        mut f: impl FnMut(A, B) -> Outcome<R>,
    ) -> ArrayRef {
        let (a, b) = (self.arg(0), self.arg(1));
        self.each(|row| f(a.at(row), b.at(row)))
    }

    pub fn map3<A: Input<'a>, B: Input<'a>, C: Input<'a>, R: Output>(
        &mut self,
        mut f: impl FnMut(A, B, C) -> Outcome<R>,
    ) -> ArrayRef {
        let (a, b, c) = (self.arg(0), self.arg(1), self.arg(2));
        self.each(|row| f(a.at(row), b.at(row), c.at(row)))
    }
}

/// A Rust type as which a kernel reads an argument. Narrower values are widened to it.
pub(crate) trait Input<'a>: Copy + 'a {
    fn read(array: &'a dyn Array) -> Cow<'a, [Self]>;
}

#[allow(clippy::unnecessary_cast, reason = "the cast serves every width")]
impl<'a> Input<'a> for i64 {
    fn read(array: &'a dyn Array) -> Cow<'a, [Self]> {
        if array.data_type().primitive_width() == Some(8) {
            return values(array).into();
        }
        with_integers!(array, values => values.iter().map(|&value| value as i64).collect())
    }
}

#[allow(clippy::unnecessary_cast, reason = "the cast serves every width")]
impl<'a> Input<'a> for i128 {
    fn read(array: &'a dyn Array) -> Cow<'a, [Self]> {
        match array.data_type() {
            DataType::Decimal128(..) => values(array).into(),
            DataType::Boolean => array.as_boolean().values().iter().map(i128::from).collect(),
            _ => with_integers!(array, values => values.iter().map(|&v| v as i128).collect()),
        }
    }
}

impl<'a> Input<'a> for f64 {
    fn read(array: &'a dyn Array) -> Cow<'a, [Self]> {
        match array.data_type() {
            DataType::Float32 => values::<f32>(array).iter().map(|&v| f64::from(v)).collect(),
            _ => values(array).into(),
        }
    }
}

impl<'a> Input<'a> for &'a str {
    fn read(array: &'a dyn Array) -> Cow<'a, [Self]> {
        let text = array.as_string::<i64>();
        (0..text.len()).map(|row| text.value(row)).collect()
    }
}

impl<'a> Input<'a> for &'a [u8] {
    fn read(array: &'a dyn Array) -> Cow<'a, [Self]> {
        let (offsets, bytes) = bytes(array);
        offsets.windows(2).map(|ends| &bytes[ends[0] as usize..ends[1] as usize]).collect()
    }
}

impl<'a> Input<'a> for Interval {
    fn read(array: &'a dyn Array) -> Cow<'a, [Self]> {
        values::<IntervalMonthDayNano>(array).iter().map(|&value| Self::from(value)).collect()
    }
}

/// A Rust type that a kernel gives for a row. A value that the result's type cannot hold fails.
pub(crate) trait Output: Default {
    /// Whether its [`bytes`](Self::bytes) count against the call's allowance.
    const ALLOCATES: bool = false;

    fn bytes(&self) -> usize {
        0
    }

    fn write(values: Vec<Self>, call: &mut Call) -> ArrayRef;
}

impl Output for i128 {
    fn write(values: Vec<Self>, call: &mut Call) -> ArrayRef {
        let ty = call.ty();
        // DuckDB keeps the extremes of dates and timestamps for its infinities.
        let limit = i128::from(if *ty == Type::Date { i32::MAX.into() } else { i64::MAX } - 1);
        let (least, greatest) = ty.range().unwrap_or((-limit, limit));
        for (row, value) in values.iter().enumerate() {
            if !(least..=greatest).contains(value) {
                call.fail(row, format!("overflow: the result is out of range for {ty}"));
            }
        }
        integers(ty, values, call.nulls.clone())
    }
}

impl Output for i64 {
    fn write(values: Vec<Self>, call: &mut Call) -> ArrayRef {
        match call.ty() {
            Type::Int64 => fixed_width(call.ty(), Buffer::from_vec(values), call.nulls.clone()),
            _ => i128::write(values.into_iter().map(i128::from).collect(), call),
        }
    }
}

/// Which NaN an instruction gives depends on the order of its operands, which differs between a
/// vectorised loop and its tail. Rows are retracted by their bits, so every NaN becomes the same.
impl Output for f64 {
    fn write(mut values: Vec<Self>, call: &mut Call) -> ArrayRef {
        let values = if *call.ty() == Type::Float32 {
            let single = |&it: &f64| if it.is_nan() { f32::NAN } else { it as f32 }.to_bits();
            Buffer::from_vec(values.iter().map(single).collect())
        } else {
            values.iter_mut().for_each(|it| *it = if it.is_nan() { f64::NAN } else { *it });
            Buffer::from_vec(values)
        };
        fixed_width(call.ty(), values, call.nulls.clone())
    }
}

impl Output for Value {
    fn write(values: Vec<Self>, call: &mut Call) -> ArrayRef {
        array_of(call.ty(), &values)
    }
}

impl Output for bool {
    fn write(values: Vec<Self>, call: &mut Call) -> ArrayRef {
        call.booleans(BooleanBuffer::collect_bool(values.len(), |row| values[row]))
    }
}

impl Output for &str {
    fn write(values: Vec<Self>, call: &mut Call) -> ArrayRef {
        let bytes = values.iter().map(|value| value.len()).sum();
        let mut builder = LargeStringBuilder::with_capacity(values.len(), bytes);
        builder
            .extend(values.iter().enumerate().map(|(row, text)| call.wants(row).then_some(text)));
        Arc::new(builder.finish())
    }
}

impl Output for String {
    const ALLOCATES: bool = true;

    fn bytes(&self) -> usize {
        self.len()
    }

    fn write(values: Vec<Self>, call: &mut Call) -> ArrayRef {
        call.finish(values.iter().map(String::as_str).collect())
    }
}

impl Output for Vec<u8> {
    const ALLOCATES: bool = true;

    fn bytes(&self) -> usize {
        self.len()
    }

    fn write(values: Vec<Self>, call: &mut Call) -> ArrayRef {
        let values = values.iter().enumerate().map(|(row, blob)| call.wants(row).then_some(blob));
        Arc::new(LargeBinaryArray::from_iter(values))
    }
}

impl Output for Interval {
    fn write(values: Vec<Self>, call: &mut Call) -> ArrayRef {
        for (row, value) in values.iter().enumerate() {
            if value.micros.unsigned_abs() > Self::MAX_MICROS.unsigned_abs() {
                call.fail(row, "overflow: the result is out of range for INTERVAL".into());
            }
        }
        let values = Buffer::from_vec(values.iter().map(|value| value.to_arrow()).collect());
        fixed_width(&Type::Interval, values, call.nulls.clone())
    }
}

impl<R: Output> Output for Option<R> {
    const ALLOCATES: bool = R::ALLOCATES;

    fn bytes(&self) -> usize {
        self.as_ref().map_or(0, R::bytes)
    }

    fn write(values: Vec<Self>, call: &mut Call) -> ArrayRef {
        call.keep_only(values.iter().map(Option::is_some).collect());
        call.finish(values.into_iter().map(Option::unwrap_or_default).collect())
    }
}
