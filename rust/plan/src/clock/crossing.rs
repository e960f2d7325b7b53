//! Finds the moment at which a row crosses a comparison with the clock.
//!
//! ```text
//! now() - ts < INTERVAL 1 SECOND    =>    epoch_us(ts) > epoch_us(now()) - 1000000
//! ```
//!
//! Terms change sides only as exact integers, so the comparison keeps its value on every row.

use everview_expr::{Comparison, Expr, Interval, Op, Type, Value, build, constant, simplify};

use crate::condition::{attempt, choose, compare, is_null, ordered_sides};

/// Wide enough for any sum of 64-bit terms.
const WIDE: Type = Type::HUGEINT;
const DAY: i128 = 86_400_000_000;

/// A comparison of something that only a row changes with something that only the clock does.
#[derive(Clone)]
pub(super) struct Crossing {
    pub row: Expr,
    /// It is NULL if `row` is.
    pub comparison: Comparison,
    /// Never NULL.
    pub threshold: Expr,
}

impl Crossing {
    pub fn of(condition: &Expr) -> Option<Self> {
        let (&Op::Compare(comparison), [a, b]) = (condition.op(), condition.args()) else {
            return None;
        };
        if !comparison.is_strict() || !condition.reads_clock() || has_parameter(condition) {
            return None;
        }
        let apart = |row: &Expr, comparison, threshold: &Expr| {
            let is_apart = reads_row(row) && !row.reads_clock() && is_threshold(threshold);
            is_apart.then(|| Self { row: row.clone(), comparison, threshold: threshold.clone() })
        };
        (apart(a, comparison, b).or_else(|| apart(b, comparison.swapped(), a)))
            .or_else(|| rearranged(a, comparison, b))
            .or_else(|| Self::of(&on_elapsed_time(condition)?))
    }

    /// The comparison, but NULL where the row's side fails.
    pub fn attempted(&self) -> Expr {
        compare(self.comparison, attempt(&self.row), self.threshold.clone())
    }

    /// The comparison, given the value of [`attempted`](Self::attempted).
    pub fn restored(&self, attempted: Expr) -> Expr {
        match self.row.can_fail() {
            true => choose(is_null(self.row.clone()), Expr::null(Type::Bool), attempted),
            false => attempted,
        }
    }

    /// For `=` and `<>`, the two inequalities of which both, or either, must hold.
    pub fn halves(&self) -> Option<[Self; 2]> {
        let comparisons = match self.comparison {
            Comparison::Eq => [Comparison::GtEq, Comparison::LtEq],
            Comparison::NotEq => [Comparison::Gt, Comparison::Lt],
            _ => return None,
        };
        Some(comparisons.map(|comparison| Self { comparison, ..self.clone() }))
    }

    /// Whether rows pass until the threshold overtakes them.
    pub fn is_lower_bound(&self) -> bool {
        matches!(self.comparison, Comparison::Gt | Comparison::GtEq)
    }
}

fn has_node(expr: &Expr, is_wanted: impl Fn(&Expr) -> bool) -> bool {
    let mut found = false;
    expr.walk(&mut |node| found |= is_wanted(node));
    found
}

pub(super) fn has_parameter(expr: &Expr) -> bool {
    has_node(expr, |node| matches!(node.op(), Op::Parameter(_)))
}

pub(super) fn reads_row(expr: &Expr) -> bool {
    has_node(expr, |node| matches!(node.op(), Op::Column(_) | Op::Parameter(_)))
}

/// Whether it is made of `now()` and constants in ways that cannot give NULL.
fn is_threshold(expr: &Expr) -> bool {
    !has_node(expr, |node| match node.op() {
        _ if node.ty().is_nested() || *node.ty() == Type::Json => true,
        Op::Literal(value) => value.is_null(),
        Op::Cast => false,
        Op::Call(function) => !function.is_strict() || function.name().starts_with("try"),
        _ => true,
    })
}

fn called(expr: &Expr) -> &str {
    if let Op::Call(function) = expr.op() { function.name() } else { "" }
}

fn call<const N: usize>(name: &str, args: [&Expr; N]) -> Option<Expr> {
    build::call(name, args.map(|arg| arg.clone().into()).into()).ok()
}

fn is_difference_of_timestamps(expr: &Expr) -> bool {
    called(expr) == "-"
        && matches!(expr.args(), [_, b] if matches!(b.ty(), Type::Timestamp | Type::TimestampTz))
}

/// Compares the sum of the row's terms with that of the others.
fn rearranged(a: &Expr, comparison: Comparison, b: &Expr) -> Option<Crossing> {
    let mut terms = Vec::new();
    add_terms(a, true, &mut terms)?;
    add_terms(b, false, &mut terms)?;
    let (of_row, others): (Vec<_>, Vec<_>) = terms.into_iter().partition(|(_, it)| reads_row(it));
    let is_upright = of_row.first()?.0;
    let sum = |terms: Vec<(bool, Expr)>, added: bool| {
        let zero = Expr::literal(Value::Int(0), WIDE);
        let sum = terms.into_iter().try_fold(zero, |sum, (sign, term)| {
            call(if sign == added { "+" } else { "-" }, [&sum, &build::cast(term, &WIDE).ok()?])
        });
        sum.as_ref().map(simplify)
    };
    let comparison = if is_upright { comparison } else { comparison.swapped() };
    let (row, threshold) = (sum(of_row, is_upright)?, sum(others, !is_upright)?);
    is_threshold(&threshold).then_some(Crossing { row, comparison, threshold })
}

/// Takes an integer, or an interval's microseconds, apart into terms of which none reads both the
/// row and the clock. Each goes with whether it is added.
fn add_terms(expr: &Expr, sign: bool, terms: &mut Vec<(bool, Expr)>) -> Option<()> {
    const MOST_NODES: usize = 200;
    let is_mixed = |expr: &Expr| expr.reads_clock() && reads_row(expr);
    let is_interval = *expr.ty() == Type::Interval;
    if !(is_interval || expr.ty().is_integer()) || expr.size() > MOST_NODES {
        return None;
    }
    if !is_mixed(expr) {
        terms.push((sign, if is_interval { call("epoch_us", [expr])? } else { expr.clone() }));
        return Some(());
    }
    let units_since_1970 = |unit: &Expr, moment: &Expr| {
        let start = Expr::literal(Value::Int(0), moment.ty().clone());
        call("date_diff", [unit, &start, moment]).filter(|units| !is_mixed(units))
    };
    let text = |text: &str| Value::Text(text.into());
    let (added, subtracted) = match (called(expr), expr.args()) {
        ("-", [a, b]) if is_difference_of_timestamps(expr) => {
            (call("epoch_us", [a])?, call("epoch_us", [b])?)
        }
        ("-", [a, b]) if *b.ty() == Type::Date => {
            let day = Expr::literal(text("day"), Type::Text);
            (units_since_1970(&day, a)?, units_since_1970(&day, b)?)
        }
        ("-", [a, b]) => (a.clone(), b.clone()),
        ("+", [a, b]) => return add_terms(a, sign, terms).and(add_terms(b, sign, terms)),
        ("epoch_us", [interval]) => return add_terms(interval, sign, terms),
        // Weeks are counted from the first moment, and other units from a fixed one.
        ("date_diff", [unit, a, b])
            if ![text("week"), text("yearweek")].contains(unit.as_literal()?) =>
        {
            (units_since_1970(unit, b)?, units_since_1970(unit, a)?)
        }
        (_, [narrow]) if matches!(expr.op(), Op::Cast) && expr.ty().is_integer() => {
            return add_terms(narrow, sign, terms);
        }
        _ => return None,
    };
    add_terms(&added, sign, terms)?;
    add_terms(&subtracted, !sign, terms)
}

/// `epoch(a - b) / 60 < 15` as `a - b < INTERVAL 15 MINUTE`. The limit is found by bisection with
/// the condition itself, so it is exact however the functions round.
fn on_elapsed_time(condition: &Expr) -> Option<Expr> {
    const LONGEST: i128 = 100_000_000 * DAY;
    let (measure, limit) = ordered_sides(condition)?;
    let mut elapsed = monotone_in(measure).filter(|_| limit.as_literal().is_some())?;
    while !is_difference_of_timestamps(elapsed) {
        elapsed = monotone_in(elapsed)?;
    }
    let interval = |micros: i128| {
        let (days, micros) = ((micros / DAY) as i32, (micros % DAY) as i64);
        Expr::literal(Value::Interval(Interval { months: 0, days, micros }), Type::Interval)
    };
    let holds = |micros| {
        let tried = condition.replace(&mut |node| (node == elapsed).then(|| interval(micros)));
        if let Ok(Value::Bool(holds)) = constant(&tried) { Some(holds) } else { None }
    };
    let (mut before, mut after) = (-LONGEST, LONGEST);
    let holds_after = holds(after).filter(|&late| holds(before) == Some(!late))?;
    while after - before > 1 {
        let middle = before + (after - before) / 2;
        if holds(middle)? == holds_after { after = middle } else { before = middle }
    }
    let comparison = if holds_after { Comparison::GtEq } else { Comparison::Lt };
    Some(compare(comparison, elapsed.clone(), interval(after)))
}

/// The argument with which the number `expr` only rises, or only falls.
fn monotone_in(expr: &Expr) -> Option<&Expr> {
    let is_epoch = |part: &Expr| part.as_literal() == Some(&Value::Text("epoch".into()));
    let argument = match (called(expr), expr.args()) {
        ("date_part", [part, interval]) if is_epoch(part) => interval,
        ("epoch_ms" | "epoch_us" | "floor" | "ceil" | "round" | "trunc", [argument]) => argument,
        ("+" | "-" | "*" | "/" | "//", [argument, by]) if by.as_literal().is_some() => argument,
        (_, [argument]) if matches!(expr.op(), Op::Cast) => argument,
        _ => return None,
    };
    expr.ty().is_numeric().then_some(argument)
}
