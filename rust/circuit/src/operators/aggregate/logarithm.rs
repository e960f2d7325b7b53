//! Logarithms in fixed point, which make a product a sum that a retraction undoes exactly.
//!
//! They are good to about 100 bits, so a product that a float can hold exactly comes out exactly.
//! Both directions multiply by factors `1 + 2⁻ᵏ`, each a shift and an addition.

use std::sync::LazyLock;

use arrow_buffer::i256;

use super::exact::{Dyadic, decompose};

const FRACTION_BITS: usize = 120;
const ONE: i128 = 1 << FRACTION_BITS;
/// After this many factors, `ln(1 + x)` is `x` to all the bits that count.
const FACTORS: usize = 52;

/// `ln(1 + 2⁻ᵏ)` for each `k`, from the series `Σ 1 / (n (2ᵏ + 1)ⁿ)`.
static LOGARITHMS: LazyLock<[i128; FACTORS + 1]> = LazyLock::new(|| {
    std::array::from_fn(|k| {
        let base = (1_i128 << k) + 1;
        let powers =
            std::iter::successors(Some(ONE / base), |&power| (power > 0).then(|| power / base));
        powers.zip(1..).map(|(power, n)| power / n).sum()
    })
});

/// The natural logarithm of the size of `value`, which is finite and not zero.
pub(super) fn logarithm(value: f64) -> i256 {
    let (mantissa, exponent) = decompose(value.abs());
    let (bits, logarithms) = (mantissa.ilog2() as usize + 1, &*LOGARITHMS);
    let (mut fraction, mut sum) = (i128::from(mantissa) << (FRACTION_BITS - bits), 0);
    for (k, logarithm) in logarithms.iter().enumerate().skip(1) {
        while fraction + (fraction >> k) <= ONE {
            fraction += fraction >> k;
            sum -= logarithm;
        }
    }
    let whole = i256::from_i128(logarithms[0]) * i256::from(exponent + bits as i32);
    whole + i256::from_i128(sum - (ONE - fraction))
}

/// The float whose natural logarithm is `sum`.
pub(super) fn exponential(sum: i256) -> f64 {
    /// Far past the exponent of any float.
    const MOST_EXPONENT: i32 = 4096;
    let ln_2 = i256::from_i128(LOGARITHMS[0]);
    let exponent = sum / ln_2 - i256::ONE;
    let (mut rest, mut value) = ((sum - exponent * ln_2).as_i128(), ONE);
    for (k, &logarithm) in LOGARITHMS.iter().enumerate() {
        while rest >= logarithm {
            rest -= logarithm;
            value += value >> k;
        }
    }
    value += ((value >> 64) * rest) >> (FRACTION_BITS - 64);
    let exponent = exponent.clamp((-MOST_EXPONENT).into(), MOST_EXPONENT.into()).as_i128() as i32;
    Dyadic::new(value, exponent - FRACTION_BITS as i32).over(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn product(values: &[f64]) -> f64 {
        exponential(values.iter().fold(i256::ZERO, |sum, &value| sum + logarithm(value)))
    }

    #[test]
    fn exact_products_come_out_exactly() {
        assert_eq!(product(&[]), 1.0);
        assert_eq!(product(&(1..=18).map(f64::from).collect::<Vec<_>>()), 6_402_373_705_728_000.0);
        assert_eq!(product(&[0.375, 1024.5]), 384.1875);
        for value in [0.1, 1.0 - f64::EPSILON, f64::MAX, f64::MIN_POSITIVE, 5e-324] {
            assert_eq!(product(&[value]), value);
        }
    }

    #[test]
    fn only_the_result_can_overflow() {
        assert_eq!(product(&[f64::MAX, 4.0, 0.125]), f64::MAX / 2.0);
        assert_eq!(product(&[f64::MAX; 9]), f64::INFINITY);
        assert_eq!(product(&[1e-300; 9]), 0.0);
    }
}
