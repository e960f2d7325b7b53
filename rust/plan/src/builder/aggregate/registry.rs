//! Every aggregate that users can name, written in terms of the engine's primitives.

use everview_expr::{Error, Expr, Result, Type, build};

use super::lowering::{Lowering, apply};
use super::ordered::{self, Skip};
use super::quantiles::{self, quantile};
use super::statistics::{self, of_doubles, pairs};
use super::{frequencies, sums};
use crate::AggregateFunction::{
    Avg, BitAnd, BitOr, BitXor, First, Last, Max, Min, Product, Sum, VarPop, VarSamp,
};
use crate::Between;

/// An aggregate function.
pub struct Aggregate {
    /// Its SQL name.
    pub name: &'static str,
    /// Its other names.
    pub aliases: &'static [&'static str],
    /// What it computes, in a sentence.
    pub description: &'static str,
    /// A call of it, in SQL.
    pub example: &'static str,
    pub(super) lower: fn(&mut Lowering<'_>) -> Result<Expr>,
}

/// All the aggregates. Unless they say otherwise they skip NULLs, and give NULL for no values.
pub static AGGREGATES: &[Aggregate] = &[
    Aggregate {
        name: "count",
        aliases: &["count_star"],
        description: "The number of values, or with no argument the number of rows; 0 for none.",
        example: "count(x)",
        lower: sums::count,
    },
    Aggregate {
        name: "count_if",
        aliases: &["countif"],
        description: "The number of true values.",
        example: "count_if(x > 0)",
        lower: |call| {
            let ones = build::cast(sums::boolean(call)?, &Type::Int64)?;
            Ok(call.primitive(Sum, ones, Type::Int64))
        },
    },
    Aggregate {
        name: "approx_count_distinct",
        aliases: &[],
        description: "The number of different values, exactly.",
        example: "approx_count_distinct(x)",
        lower: sums::count_distinct,
    },
    Aggregate {
        name: "sum",
        aliases: &[],
        description: "The sum. That of integers is a BIGINT, and that of floats is rounded once.",
        example: "sum(x)",
        lower: sums::sum,
    },
    Aggregate {
        name: "fsum",
        aliases: &["kahan_sum", "sumkahan"],
        description: "The sum, as a DOUBLE.",
        example: "fsum(x)",
        lower: |call| of_doubles(call, Sum),
    },
    Aggregate {
        name: "product",
        aliases: &[],
        description: "The product, as a DOUBLE.",
        example: "product(x)",
        lower: |call| of_doubles(call, Product),
    },
    Aggregate {
        name: "avg",
        aliases: &["mean", "favg"],
        description: "The arithmetic mean of numbers, times or intervals.",
        example: "avg(x)",
        lower: sums::avg,
    },
    Aggregate {
        name: "geomean",
        aliases: &["geometric_mean"],
        description: "The geometric mean.",
        example: "geomean(x)",
        lower: |call| {
            let logarithm = apply("ln", [&statistics::double(call)?])?;
            apply("exp", [&call.primitive(Avg, logarithm, Type::Float64)])
        },
    },
    Aggregate {
        name: "bool_and",
        aliases: &[],
        description: "Whether every value is true.",
        example: "bool_and(x > 0)",
        lower: |call| sums::boolean(call).map(|value| call.primitive(Min, value, Type::Bool)),
    },
    Aggregate {
        name: "bool_or",
        aliases: &[],
        description: "Whether some value is true.",
        example: "bool_or(x > 0)",
        lower: |call| sums::boolean(call).map(|value| call.primitive(Max, value, Type::Bool)),
    },
    Aggregate {
        name: "bit_and",
        aliases: &[],
        description: "The bits that every value has.",
        example: "bit_and(x)",
        lower: |call| sums::bits(call, BitAnd),
    },
    Aggregate {
        name: "bit_or",
        aliases: &[],
        description: "The bits that some value has.",
        example: "bit_or(x)",
        lower: |call| sums::bits(call, BitOr),
    },
    Aggregate {
        name: "bit_xor",
        aliases: &[],
        description: "The bits that an odd number of values have.",
        example: "bit_xor(x)",
        lower: |call| sums::bits(call, BitXor),
    },
    Aggregate {
        name: "min",
        aliases: &[],
        description: "The least value or, given a number, a list of that many.",
        example: "min(x)",
        lower: |call| ordered::extreme(call, Min),
    },
    Aggregate {
        name: "max",
        aliases: &[],
        description: "The greatest value or, given a number, a list of that many.",
        example: "max(x)",
        lower: |call| ordered::extreme(call, Max),
    },
    Aggregate {
        name: "arg_min",
        aliases: &["argmin", "min_by"],
        description: "The value in the row with the least key or, given a number, a list of that many.",
        example: "arg_min(x, -x)",
        lower: |call| ordered::argument(call, false, Skip::EitherNull),
    },
    Aggregate {
        name: "arg_max",
        aliases: &["argmax", "max_by"],
        description: "The value in the row with the greatest key or, given a number, a list of that many.",
        example: "arg_max(x, -x)",
        lower: |call| ordered::argument(call, true, Skip::EitherNull),
    },
    Aggregate {
        name: "arg_min_null",
        aliases: &[],
        description: "Like `arg_min`, but the value may be NULL.",
        example: "arg_min_null(x, -x)",
        lower: |call| ordered::argument(call, false, Skip::NullKeys),
    },
    Aggregate {
        name: "arg_max_null",
        aliases: &[],
        description: "Like `arg_max`, but the value may be NULL.",
        example: "arg_max_null(x, -x)",
        lower: |call| ordered::argument(call, true, Skip::NullKeys),
    },
    Aggregate {
        name: "arg_min_nulls_last",
        aliases: &[],
        description: "Like `arg_min_null`, but rows with a NULL key count, after all others.",
        example: "arg_min_nulls_last(x, -x)",
        lower: |call| ordered::argument(call, false, Skip::Nothing),
    },
    Aggregate {
        name: "arg_max_nulls_last",
        aliases: &[],
        description: "Like `arg_max_null`, but rows with a NULL key count, after all others.",
        example: "arg_max_nulls_last(x, -x)",
        lower: |call| ordered::argument(call, true, Skip::Nothing),
    },
    Aggregate {
        name: "first",
        aliases: &["arbitrary"],
        description: "The first row's value, even if NULL. Ties break on the input's columns, left to right.",
        example: "first(x ORDER BY x DESC)",
        lower: |call| ordered::end(call, First, &[]),
    },
    Aggregate {
        name: "last",
        aliases: &[],
        description: "The last row's value, even if NULL. Ties break on the input's columns, left to right.",
        example: "last(x ORDER BY x NULLS FIRST)",
        lower: |call| ordered::end(call, Last, &[]),
    },
    Aggregate {
        name: "any_value",
        aliases: &[],
        description: "The first value that is not NULL; with no order of its own or its input's, the least.",
        example: "any_value(x ORDER BY x DESC)",
        lower: ordered::any_value,
    },
    Aggregate {
        name: "list",
        aliases: &["array_agg"],
        description: "All the values, NULLs too; ascending with no order of its own or its input's. A change rewrites the whole list.",
        example: "list(x ORDER BY x DESC)",
        lower: ordered::list,
    },
    Aggregate {
        name: "string_agg",
        aliases: &["group_concat", "listagg"],
        description: "The values as text, in the order of `list`, joined by a constant or by commas.",
        example: "string_agg(x, '-' ORDER BY x)",
        lower: ordered::string_agg,
    },
    Aggregate {
        name: "mode",
        aliases: &[],
        description: "The most frequent value; of several, the least.",
        example: "mode(x > 0)",
        lower: frequencies::mode,
    },
    Aggregate {
        name: "histogram",
        aliases: &[],
        description: "A map from each value to how often it occurs. A change rewrites the whole map.",
        example: "histogram(x)",
        lower: frequencies::histogram,
    },
    Aggregate {
        name: "entropy",
        aliases: &[],
        description: "The Shannon entropy of the values, in bits; 0 for none.",
        example: "entropy(x)",
        lower: frequencies::entropy,
    },
    Aggregate {
        name: "median",
        aliases: &[],
        description: "The middle value, interpolated if the values are numbers or times.",
        example: "median(x)",
        lower: quantiles::median,
    },
    Aggregate {
        name: "quantile_cont",
        aliases: &["percentile_cont"],
        description: "The interpolated value at a constant fraction of the way up, or at each of a list.",
        example: "quantile_cont(x, 0.9)",
        lower: |call| quantile(call, Between::Interpolated),
    },
    Aggregate {
        name: "quantile_disc",
        aliases: &["quantile", "percentile_disc", "reservoir_quantile"],
        description: "The first value at or past a constant fraction of the way up, or each of a list.",
        example: "quantile_disc(x, [0.25, 0.9])",
        lower: |call| quantile(call, Between::Covering),
    },
    Aggregate {
        name: "approx_quantile",
        aliases: &[],
        description: "The exact `quantile_cont`, cast to the values' type.",
        example: "approx_quantile(x, 1.0)",
        lower: quantiles::approximate,
    },
    Aggregate {
        name: "var_samp",
        aliases: &["variance"],
        description: "The sample variance; NULL for fewer than two values.",
        example: "var_samp(x)",
        lower: |call| of_doubles(call, VarSamp),
    },
    Aggregate {
        name: "var_pop",
        aliases: &[],
        description: "The population variance.",
        example: "var_pop(x)",
        lower: |call| of_doubles(call, VarPop),
    },
    Aggregate {
        name: "stddev_samp",
        aliases: &["stddev"],
        description: "The sample standard deviation; NULL for fewer than two values.",
        example: "stddev_samp(x)",
        lower: |call| apply("sqrt", [&of_doubles(call, VarSamp)?]),
    },
    Aggregate {
        name: "stddev_pop",
        aliases: &[],
        description: "The population standard deviation.",
        example: "stddev_pop(x)",
        lower: |call| apply("sqrt", [&of_doubles(call, VarPop)?]),
    },
    Aggregate {
        name: "sem",
        aliases: &[],
        description: "The standard error of the mean, from the population standard deviation.",
        example: "sem(x)",
        lower: |call| {
            let deviation = apply("sqrt", [&of_doubles(call, VarPop)?])?;
            apply("/", [&deviation, &apply("sqrt", [&statistics::size(call)?])?])
        },
    },
    Aggregate {
        name: "skewness",
        aliases: &[],
        description: "The sample skewness; NULL for fewer than three values, or equal ones.",
        example: "skewness(x)",
        lower: statistics::skewness,
    },
    Aggregate {
        name: "kurtosis",
        aliases: &[],
        description: "The sample excess kurtosis; NULL for fewer than four values, or equal ones.",
        example: "kurtosis(x)",
        lower: statistics::kurtosis,
    },
    Aggregate {
        name: "kurtosis_pop",
        aliases: &[],
        description: "The population excess kurtosis; NULL for equal values.",
        example: "kurtosis_pop(x)",
        lower: statistics::kurtosis_pop,
    },
    Aggregate {
        name: "covar_pop",
        aliases: &[],
        description: "The population covariance of the pairs that have no NULL.",
        example: "covar_pop(x * x, x)",
        lower: |call| Ok(pairs(call)?.covariance),
    },
    Aggregate {
        name: "covar_samp",
        aliases: &[],
        description: "The sample covariance; NULL for fewer than two pairs.",
        example: "covar_samp(x * x, x)",
        lower: |call| pairs(call)?.sample_covariance(),
    },
    Aggregate {
        name: "corr",
        aliases: &[],
        description: "Pearson's correlation coefficient; NaN if either value never varies.",
        example: "corr(x * x, x)",
        lower: |call| pairs(call)?.correlation(),
    },
    Aggregate {
        name: "regr_count",
        aliases: &[],
        description: "The number of pairs `(y, x)` that have no NULL.",
        example: "regr_count(x * x, x)",
        lower: |call| build::cast(pairs(call)?.count, &Type::UInt32),
    },
    Aggregate {
        name: "regr_avgx",
        aliases: &[],
        description: "The mean of `x` in the pairs `(y, x)`.",
        example: "regr_avgx(x * x, x)",
        lower: |call| Ok(pairs(call)?.x.mean),
    },
    Aggregate {
        name: "regr_avgy",
        aliases: &[],
        description: "The mean of `y` in the pairs `(y, x)`.",
        example: "regr_avgy(x * x, x)",
        lower: |call| Ok(pairs(call)?.y.mean),
    },
    Aggregate {
        name: "regr_slope",
        aliases: &[],
        description: "The slope of the least-squares line through the pairs `(y, x)`.",
        example: "regr_slope(x * x, x)",
        lower: |call| pairs(call)?.slope(),
    },
    Aggregate {
        name: "regr_intercept",
        aliases: &[],
        description: "The value of the least-squares line at 0.",
        example: "regr_intercept(x * x, x)",
        lower: |call| pairs(call)?.intercept(),
    },
    Aggregate {
        name: "regr_r2",
        aliases: &[],
        description: "The share of the variance of `y` that the least-squares line explains.",
        example: "regr_r2(x * x, x)",
        lower: |call| pairs(call)?.determination(),
    },
    Aggregate {
        name: "regr_sxx",
        aliases: &[],
        description: "The sum of the squared deviations of `x` in the pairs `(y, x)`.",
        example: "regr_sxx(x * x, x)",
        lower: |call| pairs(call).and_then(|pairs| pairs.total(&pairs.x.variance)),
    },
    Aggregate {
        name: "regr_syy",
        aliases: &[],
        description: "The sum of the squared deviations of `y` in the pairs `(y, x)`.",
        example: "regr_syy(x * x, x)",
        lower: |call| pairs(call).and_then(|pairs| pairs.total(&pairs.y.variance)),
    },
    Aggregate {
        name: "regr_sxy",
        aliases: &[],
        description: "The sum of the products of the deviations of `y` and `x`.",
        example: "regr_sxy(x * x, x)",
        lower: |call| pairs(call).and_then(|pairs| pairs.total(&pairs.covariance)),
    },
];

/// What dataframe methods need that DuckDB does not have.
static FOR_DATAFRAMES: &[Aggregate] = &[
    Aggregate {
        name: "quantile_lower",
        aliases: &[],
        description: "Of the two values around a fraction, the lesser.",
        example: "quantile_lower(x, 0.9)",
        lower: |call| quantile(call, Between::Lower),
    },
    Aggregate {
        name: "quantile_higher",
        aliases: &[],
        description: "Of the two values around a fraction, the greater.",
        example: "quantile_higher(x, 0.9)",
        lower: |call| quantile(call, Between::Higher),
    },
    Aggregate {
        name: "quantile_nearest",
        aliases: &[],
        description: "Of the two values around a fraction, the nearer.",
        example: "quantile_nearest(x, 0.9)",
        lower: |call| quantile(call, Between::Nearest),
    },
];

/// DuckDB's other aggregates, known by name so that they are refused for what they are.
const UNSUPPORTED: &str = "approx_top_k bitstring_agg histogram_exact mad";

/// Whether `name` is an aggregate in SQL, even one that is refused. Case is ignored.
pub fn is_aggregate(name: &str) -> bool {
    let unlisted = FOR_DATAFRAMES.iter().map(|entry| entry.name).chain(UNSUPPORTED.split(' '));
    aggregate_names().chain(unlisted).any(|known| known.eq_ignore_ascii_case(name))
}

/// Whether the aggregate with this lowercase name or alias takes its rows in their order.
pub fn is_sequential(name: &str) -> bool {
    const SEQUENTIAL: &str =
        "any_value arbitrary array_agg first group_concat last list listagg string_agg";
    SEQUENTIAL.split(' ').any(|known| known == name)
}

/// The names and aliases of the aggregates that work.
pub fn aggregate_names() -> impl Iterator<Item = &'static str> {
    AGGREGATES.iter().flat_map(Aggregate::names)
}

impl Aggregate {
    fn names(&self) -> impl Iterator<Item = &'static str> {
        self.aliases.iter().copied().chain([self.name])
    }
}

pub(super) fn find(name: &str) -> Result<&'static Aggregate> {
    let is_named = |entry: &&Aggregate| entry.names().any(|known| known.eq_ignore_ascii_case(name));
    AGGREGATES.iter().chain(FOR_DATAFRAMES).find(is_named).ok_or_else(|| {
        if is_aggregate(name) {
            return Error::unsupported(format_args!("the aggregate {name}"));
        }
        Error::plan(format!("unknown aggregate \"{name}\"")).suggesting(name, aggregate_names())
    })
}
