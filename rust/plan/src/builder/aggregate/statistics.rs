//! Spread, shape and regression, as formulas over exact central moments.

use everview_expr::{Comparison, Expr, Result, Type, build};

use super::lowering::{Lowering, apply, float, if_present};
use crate::AggregateFunction::{self, Avg, Count, CovarPop, Moment, VarPop};
use crate::condition::{choose, compare, only_if};

pub(super) fn double(call: &Lowering<'_>) -> Result<Expr> {
    let [value] = call.args()?;
    call.double(value)
}

pub(super) fn of_doubles(call: &mut Lowering<'_>, function: AggregateFunction) -> Result<Expr> {
    double(call).map(|value| call.primitive(function, value, Type::Float64))
}

/// The number of values, as a `DOUBLE`.
pub(super) fn size(call: &mut Lowering<'_>) -> Result<Expr> {
    let value = double(call)?;
    build::cast(call.primitive(Count, value, Type::Int64), &Type::Float64)
}

fn less(value: &Expr, amount: f64) -> Result<Expr> {
    apply("-", [value, &float(amount)])
}

fn is(value: &Expr, comparison: Comparison, bound: f64) -> Expr {
    compare(comparison, value.clone(), float(bound))
}

/// A central moment in units of the standard deviation; NULL if all values are equal.
fn standardized(call: &mut Lowering<'_>, power: u8) -> Result<Expr> {
    let (variance, moment) = (of_doubles(call, VarPop)?, of_doubles(call, Moment(power))?);
    let unit = apply("pow", [&variance, &float(f64::from(power) / 2.0)])?;
    Ok(only_if(is(&variance, Comparison::Gt, 0.0), apply("/", [&moment, &unit])?))
}

pub(super) fn skewness(call: &mut Lowering<'_>) -> Result<Expr> {
    let n = size(call)?;
    let root = apply("sqrt", [&apply("*", [&n, &less(&n, 1.0)?])?])?;
    let correction = apply("/", [&root, &less(&n, 2.0)?])?;
    Ok(only_if(is(&n, Comparison::Gt, 2.0), apply("*", [&correction, &standardized(call, 3)?])?))
}

pub(super) fn kurtosis_pop(call: &mut Lowering<'_>) -> Result<Expr> {
    less(&standardized(call, 4)?, 3.0)
}

/// `((n + 1) g + 6) (n − 1) / ((n − 2) (n − 3))`, with `g` the population's excess kurtosis.
pub(super) fn kurtosis(call: &mut Lowering<'_>) -> Result<Expr> {
    let n = size(call)?;
    let shifted = less(&apply("*", [&less(&n, -1.0)?, &kurtosis_pop(call)?])?, -6.0)?;
    let divisor = apply("*", [&less(&n, 2.0)?, &less(&n, 3.0)?])?;
    let value = apply("/", [&apply("*", [&shifted, &less(&n, 1.0)?])?, &divisor])?;
    Ok(only_if(is(&n, Comparison::Gt, 3.0), value))
}

/// The primitives of `(y, x)` over the rows that have both. Those that go unused are pruned.
pub(super) struct Pairs {
    pub count: Expr,
    pub covariance: Expr,
    pub x: Variable,
    pub y: Variable,
}

pub(super) struct Variable {
    pub mean: Expr,
    pub variance: Expr,
}

pub(super) fn pairs(call: &mut Lowering<'_>) -> Result<Pairs> {
    let [y, x] = call.args()?;
    let (y, x) = (call.double(y)?, call.double(x)?);
    let (y, x) = (if_present(std::slice::from_ref(&x), y.clone()), if_present(&[y], x));
    let mut of = |function, own: &Expr, other: &Expr, ty| {
        let mut args = vec![own.clone()];
        args.extend((call.aggregation.distinct || function == CovarPop).then(|| other.clone()));
        call.primitive_of(function, args, ty)
    };
    let (count, covariance) = (of(Count, &y, &x, Type::Int64), of(CovarPop, &y, &x, Type::Float64));
    let [x, y] = [(&x, &y), (&y, &x)].map(|(own, other)| Variable {
        mean: of(Avg, own, other, Type::Float64),
        variance: of(VarPop, own, other, Type::Float64),
    });
    Ok(Pairs { count, covariance, x, y })
}

impl Pairs {
    /// The sum of which `mean` is the mean.
    pub fn total(&self, mean: &Expr) -> Result<Expr> {
        apply("*", [mean, &self.count])
    }

    pub fn sample_covariance(&self) -> Result<Expr> {
        let freedom = less(&self.count, 1.0)?;
        let value = apply("/", [&self.total(&self.covariance)?, &freedom])?;
        Ok(only_if(is(&freedom, Comparison::Gt, 0.0), value))
    }

    pub fn correlation(&self) -> Result<Expr> {
        let (x, y) = (apply("sqrt", [&self.x.variance])?, apply("sqrt", [&self.y.variance])?);
        apply("/", [&self.covariance, &apply("*", [&x, &y])?])
    }

    pub fn slope(&self) -> Result<Expr> {
        apply("/", [&self.covariance, &self.x.variance])
    }

    pub fn intercept(&self) -> Result<Expr> {
        let rise = apply("*", [&self.slope()?, &self.x.mean])?;
        Ok(self.unless_vertical(apply("-", [&self.y.mean, &rise])?))
    }

    pub fn determination(&self) -> Result<Expr> {
        let correlation = self.correlation()?;
        let square = apply("*", [&correlation, &correlation])?;
        let is_level = is(&self.y.variance, Comparison::Eq, 0.0);
        Ok(self.unless_vertical(choose(is_level, float(1.0), square)))
    }

    fn unless_vertical(&self, value: Expr) -> Expr {
        only_if(is(&self.x.variance, Comparison::Gt, 0.0), value)
    }
}
