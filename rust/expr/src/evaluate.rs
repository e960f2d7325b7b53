//! Evaluation of expressions on whole columns. A failure belongs to a row, not to the batch.
//!
//! A constant is an array of one value until the output. A row that has failed is NULL, so later
//! kernels pass over it, and `CASE`, `COALESCE`, `AND` and `OR` guard by forgetting the failures of
//! rows that did not need the value. Each distinct subexpression is computed once.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, UInt32Array, new_empty_array, new_null_array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_select::interleave::interleave;
use arrow_select::nullif::nullif;
use arrow_select::take::take;
use foldhash::{HashMap, HashSet};
use recursive::recursive;

use crate::allowance::{Allowance, payload};
use crate::kernel::{Call, nulls_of};
use crate::nested::Elements;
use crate::{Digest, Error, ErrorKind, Expr, Op, Result, Type, Value, array_of, cast, compare};

/// Why an expression has no value for one row.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The row's position in the input.
    pub row: u32,
    /// The cause. It depends on that row's values alone, so a retraction repeats it.
    pub message: Arc<str>,
}

/// Evaluates `exprs` on `rows` rows of `columns`, and gives one array of `rows` values for each.
///
/// Failures come in row order, at most one for a row, whose values then mean nothing.
pub fn project(
    exprs: &[Expr],
    columns: &[ArrayRef],
    rows: usize,
) -> Result<(Vec<ArrayRef>, Vec<Failure>)> {
    if rows == 0 {
        let arrays = exprs.iter().map(|expr| new_empty_array(&expr.ty().arrow()));
        return Ok((arrays.collect(), Vec::new()));
    }
    let bare = |expr: &Expr| columns.get(expr.as_column()?).filter(|it| it.len() == rows);
    if exprs.iter().all(|expr| bare(expr).is_some()) {
        return Ok((exprs.iter().filter_map(bare).cloned().collect(), Vec::new()));
    }
    let mut scope = Scope::new(exprs, columns, rows, None);
    let (mut arrays, mut failures) = (Vec::with_capacity(exprs.len()), Vec::new());
    for expr in exprs {
        let vector = scope.evaluate(expr)?;
        arrays.push(broadcast(vector.array, rows)?);
        merge(&mut failures, vector.failures);
    }
    Ok((arrays, failures))
}

/// The positions, ascending, of the rows on which every conjunct is true.
///
/// A row fails only if some conjunct fails on it and none is false or NULL.
pub fn select(
    conjuncts: &[Expr],
    columns: &[ArrayRef],
    rows: usize,
) -> Result<(Vec<u32>, Vec<Failure>)> {
    if rows == 0 {
        return Ok((Vec::new(), Vec::new()));
    }
    let mut cheapest_first: Vec<&Expr> = conjuncts.iter().collect();
    cheapest_first.sort_by_key(|conjunct| conjunct.cost());
    let mut scope = Scope::new(conjuncts, columns, rows, None);
    let (mut alive, mut failures) = (None::<BooleanBuffer>, Vec::new());
    for conjunct in cheapest_first {
        if let Some(few) = alive.take_if(|alive| worth_narrowing(conjunct, alive)) {
            scope = scope.narrowed(conjuncts, &few)?;
        }
        let mut vector = scope.evaluate(conjunct);
        if let Some(few) = alive.take_if(|_| made_too_much(&vector)) {
            scope = scope.narrowed(conjuncts, &few)?;
            vector = scope.evaluate(conjunct);
        }
        let mut vector = vector?;
        let mut passing = rows_equal_to(true, &vector.array, scope.rows);
        if !vector.failures.is_empty() {
            passing = &passing | &failed_rows(&vector.failures, scope.rows);
            vector.failures.iter_mut().for_each(|it| it.row = scope.input_row(it.row));
            merge(&mut failures, vector.failures);
        }
        if !alive.insert(alive.as_ref().map(|it| it & &passing).unwrap_or(passing)).has_true() {
            return Ok((Vec::new(), Vec::new()));
        }
    }
    let mut selected = match alive {
        Some(alive) => scope.input_rows(&alive),
        None => (0..rows as u32).collect(),
    };
    if !failures.is_empty() {
        failures.retain(|failure| selected.binary_search(&failure.row).is_ok());
        selected.retain(|row| failures.binary_search_by_key(row, |failure| failure.row).is_err());
    }
    Ok((selected, failures))
}

/// The value of an expression that reads no column. Its failure is a data error.
pub fn constant(expr: &Expr) -> Result<Value> {
    if let Some(value) = expr.as_literal() {
        return Ok(value.clone());
    }
    let vector = Scope::new(&[], &[], 1, None).evaluate(expr)?;
    match vector.failures.first() {
        Some(failure) => Err(Error::data(&*failure.message)),
        None => Ok(Value::at(&vector.array, 0)),
    }
}

/// An expression's values: one for each row, or one for all if no row failed.
#[derive(Clone)]
struct Vector {
    array: ArrayRef,
    failures: Vec<Failure>,
}

impl From<ArrayRef> for Vector {
    fn from(array: ArrayRef) -> Self {
        Self { array, failures: Vec::new() }
    }
}

/// Some rows of the input, at least one, and what has been computed on them.
struct Scope<'a> {
    columns: &'a [ArrayRef],
    rows: usize,
    /// The rows' positions in `columns`, unless they are all there.
    positions: Option<UInt32Array>,
    /// The values, for these rows, of the enclosing lambdas' parameters, the innermost last.
    parameters: Vec<(usize, ArrayRef)>,
    /// The nodes worth remembering. With few rows it is cheaper to remember all than to look.
    repeated: Option<HashSet<Digest>>,
    computed: HashMap<Digest, Vector>,
}

impl<'a> Scope<'a> {
    fn new(
        exprs: &[Expr],
        columns: &'a [ArrayRef],
        rows: usize,
        positions: Option<UInt32Array>,
    ) -> Self {
        const FEW_ROWS: usize = 256;
        let repeated = (rows > FEW_ROWS).then(|| repeated_nodes(exprs));
        Self {
            columns,
            rows,
            positions,
            parameters: Vec::new(),
            repeated,
            computed: HashMap::default(),
        }
    }

    fn input_row(&self, row: u32) -> u32 {
        self.positions.as_ref().map_or(row, |positions| positions.value(row as usize))
    }

    fn input_rows(&self, rows: &BooleanBuffer) -> Vec<u32> {
        let mut positions = Vec::with_capacity(rows.count_set_bits());
        rows.set_indices_u32().for_each(|row| positions.push(row));
        if let Some(outer) = &self.positions {
            positions.iter_mut().for_each(|row| *row = outer.value(*row as usize));
        }
        positions
    }

    fn narrowed(&self, exprs: &[Expr], rows: &BooleanBuffer) -> Result<Self> {
        if !self.parameters.is_empty() {
            return self.gathered(exprs, &rows.set_indices_u32().collect());
        }
        let positions = self.input_rows(rows);
        Ok(Self::new(exprs, self.columns, positions.len(), Some(positions.into())))
    }

    /// The scope of `rows`, which may repeat.
    fn gathered(&self, exprs: &[Expr], rows: &UInt32Array) -> Result<Self> {
        let positions = rows.unary(|row| self.input_row(row));
        let mut scope = Self::new(exprs, self.columns, rows.len(), Some(positions));
        for (number, values) in &self.parameters {
            scope.parameters.push((*number, take(values, rows, None)?));
        }
        Ok(scope)
    }

    /// Evaluates a lambda once, on the elements of all the lists.
    fn transform(&mut self, expr: &Expr, first: usize) -> Result<Vector> {
        let Vector { array, mut failures } = self.evaluate(&expr.args()[0])?;
        let (lists, body) = (broadcast(array, self.rows)?, &expr.args()[1]);
        let Elements { values, lengths, owners } = Elements::of(&lists)?;
        let mut results = new_empty_array(&body.ty().arrow());
        if !owners.is_empty() {
            let owners = UInt32Array::from(owners);
            let mut scope = self.gathered(std::slice::from_ref(body), &owners)?;
            let positions = lengths.iter().flat_map(|&length| 1..=length as i64);
            let positions = Arc::new(arrow_array::Int64Array::from_iter_values(positions));
            scope.parameters.extend([(first, values), (first + 1, positions as ArrayRef)]);
            let mut vector = scope.evaluate(body)?;
            vector.failures.iter_mut().for_each(|it| it.row = owners.value(it.row as usize));
            merge(&mut failures, vector.failures);
            results = broadcast(vector.array, owners.len())?;
        }
        let array = crate::list_array(expr.ty(), lengths, results, lists.nulls().cloned());
        Ok(Vector { array, failures })
    }

    fn column(&self, index: usize) -> Result<&ArrayRef> {
        self.columns.get(index).ok_or_else(|| Error::plan("the expression must be a constant"))
    }

    fn evaluate(&mut self, expr: &Expr) -> Result<Vector> {
        match expr.op() {
            Op::Column(index) if self.positions.is_none() => {
                return Ok(self.column(*index)?.clone().into());
            }
            Op::Literal(value) => {
                let array = expr.prepared(|| array_of(expr.ty(), std::slice::from_ref(value)));
                return Ok(array.clone().into());
            }
            _ => {}
        }
        let digest = expr.digest();
        if let Some(vector) = self.computed.get(&digest) {
            return Ok(vector.clone());
        }
        let mut vector = self.compute(expr)?;
        if !vector.failures.is_empty() {
            let failed = BooleanArray::new(failed_rows(&vector.failures, self.rows), None);
            vector.array = nullif(&broadcast(vector.array, self.rows)?, &failed)?;
        }
        debug_assert_eq!(*vector.array.data_type(), expr.ty().arrow(), "the type of {expr:?}");
        debug_assert!(vector.failures.is_empty() || expr.can_fail(), "{expr:?} failed");
        if self.repeated.as_ref().is_none_or(|repeated| repeated.contains(&digest)) {
            self.computed.insert(digest, vector.clone());
        }
        Ok(vector)
    }

    #[recursive]
    fn compute(&mut self, expr: &Expr) -> Result<Vector> {
        let args = expr.args();
        match expr.op() {
            Op::Column(index) => Ok(match &self.positions {
                Some(positions) => take(self.column(*index)?, positions, None)?.into(),
                None => self.column(*index)?.clone().into(),
            }),
            Op::Outer { .. } => Err(Error::plan("the expression must be a constant")),
            Op::Literal(_) => self.evaluate(expr),
            Op::Parameter(wanted) => match self.parameters.iter().rfind(|it| it.0 == *wanted) {
                Some((_, values)) => Ok(values.clone().into()),
                None => Err(Error::plan("a lambda's parameter cannot be used here")),
            },
            Op::Transform(first) => self.transform(expr, *first),
            Op::And => self.connective(args, false),
            Op::Or => self.connective(args, true),
            Op::Case => self.case(expr),
            Op::Coalesce => self.coalesce(expr),
            Op::Try => Ok(self.evaluate(&args[0])?.array.into()),
            Op::Cast => self.apply(expr, args, cast::cast),
            Op::Compare(comparison) => {
                self.apply(expr, args, |call| compare::compare(call, *comparison))
            }
            Op::InList => self.apply(expr, &args[..1], compare::in_list),
            Op::Normalize => self.apply(expr, args, compare::normalize),
            Op::Not => {
                self.apply(expr, args, |call| call.booleans(!call.args[0].as_boolean().values()))
            }
            Op::IsNull => {
                self.apply(expr, args, |call| call.booleans(!&valid_rows(&call.args[0], call.rows)))
            }
            op if op.is_now() => {
                Err(Error::plan("the expression must be a constant, and now() is not"))
            }
            Op::Call(function) => self.apply(expr, args, function.kernel),
            Op::External(function) => {
                Err(Error::plan(format!("function \"{}\" cannot be called here", function.name))
                    .with_hint("Call it in a query."))
            }
        }
    }

    /// Runs a kernel that needs all of `args`, and so fails where one of them does.
    fn apply(
        &mut self,
        expr: &Expr,
        args: &[Expr],
        kernel: impl FnOnce(&mut Call) -> ArrayRef,
    ) -> Result<Vector> {
        let (mut arrays, mut failures) = (Vec::with_capacity(args.len()), Vec::new());
        for arg in args {
            let vector = self.evaluate(arg)?;
            arrays.push(vector.array);
            merge(&mut failures, vector.failures);
        }
        crate::cancel::check_after(self.rows)?;
        let mut call = Call { allowance: Allowance::OF_BATCH, ..Call::new(expr, &arrays) };
        let array = match &call.nulls {
            Some(nulls) if nulls.null_count() == call.rows => new_null_array(&expr.ty().arrow(), 1),
            _ => kernel(&mut call),
        };
        call.allowance.check(|| match expr.op() {
            Op::Call(function) => format!("\"{}\"", function.name()),
            _ => "a cast".into(),
        })?;
        if let (1, Some(Failure { message, .. })) = (call.rows, call.failures.first()) {
            let everywhere =
                (0..self.rows as u32).map(|row| Failure { row, message: message.clone() });
            call.failures = everywhere.collect();
        }
        merge(&mut failures, call.failures);
        Ok(Vector { array, failures })
    }

    /// `AND`, which false decides, or `OR`, which true decides.
    fn connective(&mut self, args: &[Expr], decisive: bool) -> Result<Vector> {
        let mut decided = BooleanBuffer::new_unset(self.rows);
        let (mut nulls, mut failures) = (None, Vec::new());
        for arg in args {
            let vector = self.evaluate(arg)?;
            decided = &decided | &rows_equal_to(decisive, &vector.array, self.rows);
            nulls = NullBuffer::union(nulls.as_ref(), nulls_of(&vector.array, self.rows).as_ref());
            merge(&mut failures, vector.failures);
            if !decided.has_false() {
                break;
            }
        }
        failures.retain(|failure| !decided.value(failure.row as usize));
        let nulls = nulls.map(|nulls| NullBuffer::new(nulls.inner() | &decided));
        let values = if decisive { decided } else { !&decided };
        Ok(Vector { array: Arc::new(BooleanArray::new(values, nulls)), failures })
    }

    fn case(&mut self, expr: &Expr) -> Result<Vector> {
        let mut choice = Choice::new(self.rows);
        for branch in expr.args().chunks(2) {
            let (taking, result) = match branch {
                [when, then] => {
                    let when = self.evaluate(when)?;
                    choice.fail_undecided(when.failures);
                    (&rows_equal_to(true, &when.array, self.rows) & &choice.undecided, then)
                }
                _ => (choice.undecided.clone(), &branch[0]),
            };
            if taking.has_true() {
                let wide = (result.cost() == 0 || !worth_narrowing(result, &taking))
                    .then(|| self.evaluate(result))
                    .filter(|vector| !(made_too_much(vector) && taking.has_false()));
                let narrow = wide.is_none();
                let vector = wide.unwrap_or_else(|| {
                    self.narrowed(std::slice::from_ref(result), &taking)?.evaluate(result)
                })?;
                choice.decide(&taking, vector, narrow);
            }
            if !choice.undecided.has_true() {
                break;
            }
        }
        choice.finish(expr.ty())
    }

    fn coalesce(&mut self, expr: &Expr) -> Result<Vector> {
        let mut choice = Choice::new(self.rows);
        for arg in expr.args() {
            let vector = self.evaluate(arg)?;
            choice.fail_undecided(vector.failures);
            let taking = &valid_rows(&vector.array, self.rows) & &choice.undecided;
            if taking.has_true() {
                choice.decide(&taking, vector.array.into(), false);
            }
            if !choice.undecided.has_true() {
                break;
            }
        }
        choice.finish(expr.ty())
    }
}

/// A result whose rows come from several arrays.
struct Choice {
    undecided: BooleanBuffer,
    sources: Vec<ArrayRef>,
    /// For each row, a source and a position in it.
    picks: Vec<(usize, usize)>,
    failures: Vec<Failure>,
}

impl Choice {
    fn new(rows: usize) -> Self {
        let undecided = BooleanBuffer::new_set(rows);
        Self { undecided, sources: Vec::new(), picks: vec![(0, 0); rows], failures: Vec::new() }
    }

    fn fail_undecided(&mut self, mut failures: Vec<Failure>) {
        failures.retain(|failure| self.undecided.value(failure.row as usize));
        if !failures.is_empty() {
            self.undecided = &self.undecided ^ &failed_rows(&failures, self.picks.len());
            merge(&mut self.failures, failures);
        }
    }

    /// Gives the rows of `taking` their values. If `narrow`, `vector` holds those rows alone.
    fn decide(&mut self, taking: &BooleanBuffer, mut vector: Vector, narrow: bool) {
        let (source, last) = (self.sources.len(), vector.array.len() - 1);
        for (nth, row) in taking.set_indices().enumerate() {
            self.picks[row] = (source, last.min(if narrow { nth } else { row }));
        }
        if narrow && !vector.failures.is_empty() {
            let rows: Vec<u32> = taking.set_indices_u32().collect();
            vector.failures.iter_mut().for_each(|failure| failure.row = rows[failure.row as usize]);
        }
        vector.failures.retain(|failure| taking.value(failure.row as usize));
        merge(&mut self.failures, vector.failures);
        self.undecided = &self.undecided ^ taking;
        self.sources.push(vector.array);
    }

    fn finish(mut self, ty: &Type) -> Result<Vector> {
        if self.sources.is_empty() || self.undecided.has_true() {
            self.decide(&self.undecided.clone(), new_null_array(&ty.arrow(), 1).into(), false);
        }
        let array = match self.sources.as_slice() {
            [only] if self.failures.is_empty() => only.clone(),
            sources => {
                interleave(&sources.iter().map(AsRef::as_ref).collect::<Vec<_>>(), &self.picks)?
            }
        };
        Ok(Vector { array, failures: self.failures })
    }
}

/// Whether gathering the inputs of `rows` costs less than evaluating `expr` on the other rows.
fn worth_narrowing(expr: &Expr, rows: &BooleanBuffer) -> bool {
    let share = if expr.cost() >= 16 { 2 } else { 6 };
    rows.count_set_bits() * share <= rows.len()
}

/// Whether an evaluation went past its allowance, perhaps on rows that did not need the value.
fn made_too_much(outcome: &Result<Vector>) -> bool {
    outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Limit)
}

fn repeated_nodes(exprs: &[Expr]) -> HashSet<Digest> {
    let (mut seen, mut repeated) = (HashSet::default(), HashSet::default());
    let mut pending: Vec<&Expr> = exprs.iter().collect();
    while let Some(expr) = pending.pop() {
        if !seen.insert(expr.digest()) {
            repeated.insert(expr.digest());
        } else if matches!(expr.op(), Op::InList) {
            pending.push(&expr.args()[0]);
        } else {
            pending.extend(expr.args());
        }
    }
    repeated
}

/// Adds `more` to `failures`, which stay in row order and keep each row's first.
fn merge(failures: &mut Vec<Failure>, more: Vec<Failure>) {
    if !more.is_empty() {
        failures.extend(more);
        failures.sort_by_key(|failure| failure.row);
        failures.dedup_by_key(|failure| failure.row);
    }
}

fn failed_rows(failures: &[Failure], rows: usize) -> BooleanBuffer {
    let mut failed = failures.iter().peekable();
    BooleanBuffer::collect_bool(rows, |row| failed.next_if(|it| it.row as usize == row).is_some())
}

/// Which of `rows` rows are not NULL.
pub(crate) fn valid_rows(array: &dyn Array, rows: usize) -> BooleanBuffer {
    nulls_of(array, rows).map_or_else(|| BooleanBuffer::new_set(rows), NullBuffer::into_inner)
}

fn rows_equal_to(wanted: bool, array: &dyn Array, rows: usize) -> BooleanBuffer {
    let Some(array) = array.as_boolean_opt() else { return BooleanBuffer::new_unset(rows) };
    if array.len() != rows {
        let equal = array.is_valid(0) && array.value(0) == wanted;
        return if equal { BooleanBuffer::new_set(rows) } else { BooleanBuffer::new_unset(rows) };
    }
    let equal = if wanted { array.values().clone() } else { !array.values() };
    array.nulls().map(|nulls| &equal & nulls.inner()).unwrap_or(equal)
}

/// Like [`repeated`], within the allowance of a batch.
fn broadcast(array: ArrayRef, rows: usize) -> Result<ArrayRef> {
    if array.len() != rows && !array.data_type().is_primitive() {
        let mut allowance = Allowance::OF_BATCH;
        allowance.claim(payload(&Value::at(&array, 0)).saturating_mul(rows), &[]);
        allowance.check(|| "repeating a constant".into())?;
    }
    repeated(array, rows)
}

/// An array of one value, or of `rows` already, with a value for each row.
pub(crate) fn repeated(array: ArrayRef, rows: usize) -> Result<ArrayRef> {
    if array.len() == rows {
        return Ok(array);
    }
    Ok(take(&array, &UInt32Array::from(vec![0; rows]), None)?)
}
