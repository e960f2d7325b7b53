//! The calls of an [`Aggregate`](crate::Node::Aggregate) node.

use everview_expr::{DigestWriter, Type};

use crate::SortKey;

/// The aggregates that the engine maintains; the builder writes all others in terms of these.
///
/// All but `CountRows` skip the rows whose first argument is NULL. Those that can take a NULL value
/// have a *gate* as their first argument, which says nothing else, and the value as their second.
/// Arguments past those that a function reads only tell rows apart for `DISTINCT`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AggregateFunction {
    /// `count(*)`.
    CountRows,
    /// `count(x)`.
    Count,
    /// `BIGINT` to `BIGINT`, `DECIMAL(p,s)` to `DECIMAL(38,s)`, or `DOUBLE` to `DOUBLE`.
    Sum,
    /// `BIGINT`, `DECIMAL` or `DOUBLE` to `DOUBLE`.
    Avg,
    /// The mean of a time or timestamp.
    AvgInstant,
    /// The product of a `DOUBLE`.
    Product,
    /// The sample variance of a `DOUBLE`.
    VarSamp,
    /// The population variance of a `DOUBLE`.
    VarPop,
    /// The mean of this power, 3 or 4, of a `DOUBLE`'s distance from its mean.
    Moment(u8),
    /// The population covariance of two `DOUBLE`s, which are NULL in the same rows.
    CovarPop,
    /// The bits that every value of an integer has.
    BitAnd,
    /// The bits that some value of an integer has.
    BitOr,
    /// The bits that an odd number of an integer's values have.
    BitXor,
    /// The least value, of any type.
    Min,
    /// The greatest value, of any type.
    Max,
    /// The value at some fraction of the way through the values.
    Quantile(Quantile),
    /// Given a gate, a value and sort keys, the first value. Ties break on the value.
    First(Directions),
    /// Like `First`, but the last value.
    Last(Directions),
    /// Given a gate, a value and sort keys, the values in order, up to a limit. Ties break on the
    /// value. With `DISTINCT` the one key is the value, and values that compare equal count once.
    List(Directions, Option<u64>),
    /// Given a gate and a value, the most frequent value; of several, the least or the greatest.
    Mode {
        /// Whether it is the greatest.
        descending: bool,
    },
    /// Given a gate and a value, a list of how often each value occurs, from the least value up.
    Frequencies,
    /// Given a gate and a value, the sum of `n * log2(n)` over how often each value occurs.
    Information,
}

/// Which value a quantile is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantile {
    /// From 0 to 1.
    pub fraction: f64,
    /// Whether that counts from the greatest value.
    pub descending: bool,
    /// What it gives if the fraction falls between two values.
    pub between: Between,
}

/// How a quantile chooses. All but `Interpolated` take any type, and keep it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Between {
    /// In proportion. Integers give `DOUBLE`; floats, decimals and temporal values keep their type.
    Interpolated,
    /// The first value that, with those before it, makes up the fraction.
    Covering,
    /// The earlier value.
    Lower,
    /// The later value.
    Higher,
    /// The nearer value, or the later if they are equally near.
    Nearest,
}

/// Which way each sort key of a call goes. Any past the first [`MOST`](Self::MOST) is ascending.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Directions {
    pub(crate) descending: u64,
    pub(crate) nulls_first: u64,
}

impl Directions {
    /// How many keys can have a direction of their own.
    pub const MOST: usize = 64;

    /// The same, with this direction for the ascending key at `position`.
    pub fn with(self, position: usize, descending: bool, nulls_first: bool) -> Self {
        Self {
            descending: self.descending | u64::from(descending) << position,
            nulls_first: self.nulls_first | u64::from(nulls_first) << position,
        }
    }

    /// The sort keys on `columns`.
    pub fn keys(self, columns: &[usize]) -> Vec<SortKey> {
        let key = |(position, &column): (usize, &usize)| {
            let is_set = |bits: u64| position < Self::MOST && bits >> position & 1 == 1;
            let (descending, nulls_first) = (is_set(self.descending), is_set(self.nulls_first));
            SortKey { column, descending, nulls_first }
        };
        columns.iter().enumerate().map(key).collect()
    }
}

/// An aggregate applied to input columns.
#[derive(Clone, Debug, PartialEq)]
pub struct AggregateCall {
    /// What is computed.
    pub function: AggregateFunction,
    /// The positions of its arguments.
    pub args: Vec<usize>,
    /// Whether bitwise identical arguments count once.
    pub distinct: bool,
    /// The type of the result.
    pub ty: Type,
}

impl AggregateFunction {
    /// Whether its result for no rows is 0. That of all others is NULL.
    pub fn counts(self) -> bool {
        matches!(self, Self::CountRows | Self::Count)
    }

    /// The SQL name, where it has one. Digests cover it.
    pub fn name(self) -> &'static str {
        match self {
            Self::CountRows => "count_star",
            Self::Count => "count",
            Self::Sum => "sum",
            Self::Avg => "avg",
            Self::AvgInstant => "avg_instant",
            Self::Product => "product",
            Self::VarSamp => "var_samp",
            Self::VarPop => "var_pop",
            Self::Moment(_) => "moment",
            Self::CovarPop => "covar_pop",
            Self::BitAnd => "bit_and",
            Self::BitOr => "bit_or",
            Self::BitXor => "bit_xor",
            Self::Min => "min",
            Self::Max => "max",
            Self::Quantile(quantile) => match quantile.between {
                Between::Interpolated => "quantile_cont",
                Between::Covering => "quantile_disc",
                Between::Lower => "quantile_lower",
                Between::Higher => "quantile_higher",
                Between::Nearest => "quantile_nearest",
            },
            Self::First(_) => "first",
            Self::Last(_) => "last",
            Self::List(..) => "list",
            Self::Mode { .. } => "mode",
            Self::Frequencies => "frequencies",
            Self::Information => "information",
        }
    }
}

impl AggregateCall {
    /// The order in which it takes its rows, if that is by sort keys.
    pub fn order(&self) -> Option<Vec<SortKey>> {
        use AggregateFunction::{First, Last, List};
        let (First(directions) | Last(directions) | List(directions, _)) = self.function else {
            return None;
        };
        Some(directions.keys(&self.args[2..]))
    }

    /// Whether its function gives its type for its arguments, which are among the `input` columns.
    pub(crate) fn is_well_typed(&self, input: &[&Type]) -> bool {
        use AggregateFunction::*;
        use Type::{Decimal, Float64, Int64, Interval, Time, Timestamp, TimestampTz};
        let args: Option<Vec<&Type>> = self.args.iter().map(|&at| input.get(at).copied()).collect();
        let (Some(args), ty) = (args, &self.ty) else { return false };
        let is_instant = matches!(ty, Time | Timestamp | TimestampTz);
        match (self.function, &args[..]) {
            (CountRows, _) | (Count, [_, ..]) => *ty == Int64,
            (Sum, [Decimal(_, scale), ..]) => *ty == Decimal(38, *scale),
            (Sum, [value @ (Int64 | Float64), ..]) => ty == *value,
            (Avg, [Int64 | Decimal(..) | Float64, ..])
            | (Product | VarSamp | VarPop | Moment(3 | 4), [Float64, ..])
            | (CovarPop, [Float64, Float64, ..])
            | (Information, [_, _, ..]) => *ty == Float64,
            (AvgInstant, [value, ..]) => ty == *value && is_instant,
            (BitAnd | BitOr | BitXor, [value, ..]) => ty == *value && ty.is_integer(),
            (Min | Max, [value, ..]) | (First(_) | Last(_) | Mode { .. }, [_, value, ..]) => {
                ty == *value
            }
            (Quantile(quantile), [value, ..]) if (0.0..=1.0).contains(&quantile.fraction) => {
                match quantile.between {
                    Between::Interpolated if value.is_integer() => *ty == Float64,
                    Between::Interpolated => {
                        ty == *value && (ty.is_numeric() || is_instant || *ty == Interval)
                    }
                    _ => ty == *value,
                }
            }
            (List(_, limit), [_, value, ..]) => {
                *ty == Type::list(Type::clone(value)) && i64::try_from(limit.unwrap_or(0)).is_ok()
            }
            (Frequencies, [_, _, ..]) => *ty == Type::list(Int64),
            _ => false,
        }
    }

    /// How plans print it, given the `names` of the input's columns.
    pub(crate) fn describe(&self, names: &[String]) -> String {
        use AggregateFunction::{CountRows, List, Mode, Moment};
        let mut args: Vec<String> = self.args.iter().map(|&arg| names[arg].clone()).collect();
        if let Some(order) = self.order() {
            let order = crate::print::sort_keys(&order, names).join(", ");
            args = vec![format!("{} where {} order by {order}", args[1], args[0])];
        }
        match self.function {
            CountRows => return "count(*)".to_owned(),
            AggregateFunction::Quantile(Quantile { fraction, descending, .. }) => {
                args.push(format!("{}{fraction}", if descending { "-" } else { "" }));
            }
            Moment(power) => args.push(power.to_string()),
            List(_, Some(limit)) => args[0] += &format!(" limit {limit}"),
            Mode { descending: true } => args[1] += " desc",
            _ => {}
        }
        let distinct = if self.distinct { "distinct " } else { "" };
        format!("{}({distinct}{})", self.function.name(), args.join(", "))
    }

    pub(crate) fn write_digest(&self, writer: &mut DigestWriter) {
        use AggregateFunction::{List, Mode, Moment};
        writer.text(self.function.name()).positions(&self.args).number(self.distinct.into());
        self.order().iter().flatten().for_each(|key| key.write_digest(writer));
        match self.function {
            AggregateFunction::Quantile(Quantile { fraction, descending, .. }) => {
                writer.number(if descending { -fraction } else { fraction }.to_bits())
            }
            Moment(power) => writer.number(power.into()),
            List(_, limit) => writer.number(limit.unwrap_or(0)),
            Mode { descending } => writer.number(descending.into()),
            _ => writer,
        };
    }
}
