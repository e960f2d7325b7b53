//! The linear aggregates that combine several terms: products, higher moments and bits.

use everview_expr::{Type, Value};
use everview_plan::{AggregateCall, AggregateFunction};

use super::accumulator::{Accumulator, FloatKind, Term};
use super::exact::Dyadic;
use super::logarithm::exponential;

/// The terms that `call` needs, or `None` if it is none of these aggregates.
pub(super) fn terms_of(call: &AggregateCall) -> Option<Vec<Term>> {
    use AggregateFunction::{AvgInstant, BitAnd, BitOr, BitXor, CovarPop, Moment, Product};
    let x = *call.args.first()?;
    Some(match call.function {
        AvgInstant => vec![Term::Integers(x)],
        Product => {
            let kinds = [FloatKind::Negative, FloatKind::Zero, FloatKind::Infinite, FloatKind::Nan];
            kinds.map(|kind| Term::Kind(x, kind)).into_iter().chain([Term::Logarithms(x)]).collect()
        }
        Moment(power) => {
            let higher = (3..=power).map(|power| Term::Powers(x, power));
            [Term::Floats(x), Term::Products(x, x)].into_iter().chain(higher).collect()
        }
        CovarPop => {
            vec![Term::Floats(x), Term::Floats(call.args[1]), Term::Products(x, call.args[1])]
        }
        BitAnd | BitOr | BitXor => {
            let bits = 8 * call.ty.arrow().primitive_width()? as u8;
            (0..bits).map(|bit| Term::Bit(x, bit)).collect()
        }
        _ => return None,
    })
}

/// The result for a `group` of `count` values, given the accumulators for [`terms_of`] the call.
pub(super) fn finish(
    function: AggregateFunction,
    ty: &Type,
    terms: &[&Accumulator],
    group: usize,
    count: i64,
) -> Value {
    let counts = || terms.iter().map(|term| term.counts()[group]);
    let exactly = |formula: fn(&[Dyadic], i64) -> f64| {
        let sums: Result<Vec<_>, _> =
            terms.iter().map(|term| term.floats()[group].value()).collect();
        Value::Float(sums.map_or(f64::NAN, |sums| formula(&sums, count)))
    };
    match (function, terms[terms.len() - 1]) {
        (AggregateFunction::AvgInstant, Accumulator::Integer(sums)) => {
            let (sum, count) = (sums[group], i128::from(count));
            Value::Int(sum / count + i128::from(sum % count > count / 2))
        }
        (AggregateFunction::Product, Accumulator::Decimal(logarithms)) => {
            let [negative, zero, infinite, nan] =
                [0, 1, 2, 3].map(|kind| terms[kind].counts()[group]);
            let size = match (zero, infinite, nan) {
                (0, 0, 0) => exponential(logarithms[group]),
                (_, 0, 0) => 0.0,
                (0, _, 0) => f64::INFINITY,
                _ => return Value::Float(f64::NAN),
            };
            Value::Float(if negative % 2 == 0 { size } else { -size })
        }
        (AggregateFunction::Moment(_), _) => exactly(central_moment),
        (AggregateFunction::CovarPop, _) => exactly(covariance),
        (AggregateFunction::BitAnd, _) => integer(ty, counts().map(|ones| ones == count)),
        (AggregateFunction::BitOr, _) => integer(ty, counts().map(|ones| ones > 0)),
        _ => integer(ty, counts().map(|ones| ones % 2 == 1)),
    }
}

/// With `sums` the `Σxⁱ` for `i` from 1 to `k`: `Σⱼ C(k, j) (−Σx)ʲ nᵏ⁻ʲ Σxᵏ⁻ʲ / nᵏ⁺¹`.
fn central_moment(sums: &[Dyadic], count: i64) -> f64 {
    let (k, n) = (sums.len(), Dyadic::new(count, 0));
    let negated = sums[0].times(&Dyadic::new(-1, 0));
    let (mut total, mut binomial) = (Dyadic::default(), 1);
    for j in 0..=k {
        let sum = if j == k { &n } else { &sums[k - j - 1] };
        let factors = std::iter::repeat_n(&negated, j).chain(std::iter::repeat_n(&n, k - j));
        total.add(
            factors.fold(sum.times(&Dyadic::new(binomial, 0)), |term, factor| term.times(factor)),
        );
        binomial = binomial * (k - j) / (j + 1);
    }
    total.over((0..=k).map(|_| count as f64).product())
}

/// With `sums` the `Σx`, `Σy` and `Σxy`: `(n Σxy − Σx Σy) / n²`.
fn covariance(sums: &[Dyadic], count: i64) -> f64 {
    let mut total = sums[2].times(&Dyadic::new(count, 0));
    total.add(sums[0].times(&sums[1]).times(&Dyadic::new(-1, 0)));
    total.over(count as f64 * count as f64)
}

/// The integer of type `ty` that has these `bits`, lowest first.
fn integer(ty: &Type, bits: impl Iterator<Item = bool>) -> Value {
    let value: i128 = bits.enumerate().map(|(bit, is_set)| i128::from(is_set) << bit).sum();
    match ty.range() {
        Some((least, greatest)) if value > greatest => Value::Int(value + 2 * least),
        _ => Value::Int(value),
    }
}
