//! Sums of floats with no rounding, so that a value that leaves takes all its effect with it.
//!
//! A finite float is an integer times a power of two. Values of similar size add up in three
//! 128-bit bins, 32 bits apart; whatever does not fit there goes into one big integer.

use num_bigint::BigInt;
use num_traits::{ToPrimitive, Zero};

use super::short::{read_short, write_short};

const BIN_BITS: i32 = 32;
const BINS: usize = 3;
/// How much of a mantissa is kept for rounding it.
const KEPT_BITS: u64 = 120;

/// `mantissa × 2^exponent`, exactly.
#[derive(Clone, Default)]
pub(crate) struct Dyadic {
    mantissa: BigInt,
    exponent: i32,
}

impl Dyadic {
    pub fn new(mantissa: impl Into<BigInt>, exponent: i32) -> Self {
        Self { mantissa: mantissa.into(), exponent }
    }

    pub fn add(&mut self, other: Self) {
        if self.mantissa.is_zero() {
            *self = other;
        } else if !other.mantissa.is_zero() {
            let exponent = self.exponent.min(other.exponent);
            self.mantissa <<= self.exponent - exponent;
            self.mantissa += other.mantissa << (other.exponent - exponent);
            self.exponent = exponent;
        }
    }

    pub fn times(&self, other: &Self) -> Self {
        Self::new(&self.mantissa * &other.mantissa, self.exponent + other.exponent)
    }

    /// The same number with an odd mantissa, so that what follows cannot depend on history.
    fn reduced(mut self) -> Self {
        let Some(zeros) = self.mantissa.trailing_zeros() else { return Self::default() };
        self.mantissa >>= zeros;
        self.exponent += zeros as i32;
        self
    }

    /// This divided by `divisor`. It is rounded before the division and after, and overflows only
    /// if the quotient does.
    pub fn over(self, divisor: f64) -> f64 {
        let Self { mantissa, exponent } = self.reduced();
        let excess = mantissa.bits().saturating_sub(KEPT_BITS);
        // The bits cut off are never all zero, which the lowest bit kept records for rounding.
        let kept = (mantissa >> excess).to_i128().unwrap_or(0) | i128::from(excess > 0);
        scaled(kept as f64 / divisor, exponent + excess as i32)
    }
}

/// `value × 2^exponent`.
fn scaled(mut value: f64, mut exponent: i32) -> f64 {
    while exponent != 0 {
        let stride = exponent.clamp(-800, 800);
        value *= f64::from_bits(((1023 + stride) as u64) << 52);
        exponent -= stride;
    }
    value
}

#[derive(Clone, Default)]
pub(crate) struct ExactSum {
    bins: [i128; BINS],
    /// The lowest bin's exponent, in bins. It is chosen by the first value.
    base: Option<i32>,
    rare: Option<Box<Rare>>,
}

#[derive(Clone, Default)]
struct Rare {
    overflow: Dyadic,
    /// How many terms are NaN, infinity and negative infinity.
    not_finite: [i64; 3],
}

/// The integer and the power of two that a finite `value` is the product of.
#[inline]
pub(super) fn decompose(value: f64) -> (i64, i32) {
    let bits = value.to_bits();
    let (exponent, fraction) = ((bits >> 52 & 0x7ff) as i32, (bits & ((1 << 52) - 1)) as i64);
    let mantissa = if exponent == 0 { fraction } else { fraction | 1 << 52 };
    (if value < 0.0 { -mantissa } else { mantissa }, exponent.max(1) - 1075)
}

impl ExactSum {
    /// The memory that it holds outside itself.
    pub fn heap_bytes(&self) -> usize {
        let bytes = |rare: &Rare| size_of::<Rare>() + rare.overflow.mantissa.bits() as usize / 8;
        self.rare.as_deref().map_or(0, bytes)
    }

    #[inline]
    pub fn add(&mut self, value: f64, weight: i64) {
        if value.is_finite() {
            let (mantissa, exponent) = decompose(value);
            self.add_scaled(mantissa, exponent, weight);
        } else {
            let kind = if value.is_nan() { 0 } else { 1 + usize::from(value < 0.0) };
            let count = &mut self.rare.get_or_insert_default().not_finite[kind];
            *count = count.wrapping_add(weight);
        }
    }

    pub fn add_product(&mut self, a: f64, b: f64, weight: i64) {
        if !(a.is_finite() && b.is_finite()) {
            return self.add(f64::NAN, weight);
        }
        let ((a, a_exponent), (b, b_exponent)) = (decompose(a), decompose(b));
        let (product, exponent) = (i128::from(a) * i128::from(b), a_exponent + b_exponent);
        self.add_scaled((product >> 53) as i64, exponent + 53, weight);
        self.add_scaled((product & ((1 << 53) - 1)) as i64, exponent, weight);
    }

    pub fn add_power(&mut self, value: f64, power: u8, weight: i64) {
        if !value.is_finite() {
            return self.add(f64::NAN, weight);
        }
        let (mantissa, exponent) = decompose(value);
        let Dyadic { mantissa, exponent } = Dyadic::new(mantissa, exponent).reduced();
        let (mantissa, exponent) = (mantissa.pow(power.into()), exponent * i32::from(power));
        self.overflow(Dyadic::new(mantissa * weight, exponent));
    }

    #[inline]
    fn add_scaled(&mut self, mantissa: i64, exponent: i32, weight: i64) {
        if mantissa == 0 {
            return;
        }
        let (bin, shift) = (exponent.div_euclid(BIN_BITS), exponent.rem_euclid(BIN_BITS));
        let slot = (bin - *self.base.get_or_insert(bin - 1)) as usize;
        let term = i128::from(mantissa) << shift;
        let term = if weight == 1 { Some(term) } else { term.checked_mul(weight.into()) };
        match (self.bins.get_mut(slot), term) {
            (Some(sum), Some(term)) if sum.checked_add(term).is_some() => *sum += term,
            _ => self.overflow(Dyadic::new(i128::from(mantissa) * i128::from(weight), exponent)),
        }
    }

    #[cold]
    fn overflow(&mut self, term: Dyadic) {
        self.rare.get_or_insert_default().overflow.add(term);
    }

    pub fn merge(&mut self, other: &Self) {
        for (bin, &term) in (other.base.unwrap_or(0)..).zip(&other.bins).filter(|(_, t)| **t != 0) {
            let slot = (bin - *self.base.get_or_insert(other.base.unwrap_or(0))) as usize;
            match self.bins.get_mut(slot) {
                Some(sum) if sum.checked_add(term).is_some() => *sum += term,
                _ => self.overflow(Dyadic::new(term, bin * BIN_BITS)),
            }
        }
        if let Some(other) = &other.rare {
            let rare = self.rare.get_or_insert_default();
            rare.overflow.add(other.overflow.clone());
            for (count, more) in rare.not_finite.iter_mut().zip(other.not_finite) {
                *count = count.wrapping_add(more);
            }
        }
    }

    /// The sum, or else the NaN or infinity that it is.
    pub fn value(&self) -> Result<Dyadic, f64> {
        let mut sum = match self.rare.as_deref() {
            None => Dyadic::default(),
            Some(Rare { overflow, not_finite: [0, 0, 0] }) => overflow.clone(),
            Some(Rare { not_finite: [0, _, 0], .. }) => return Err(f64::INFINITY),
            Some(Rare { not_finite: [0, 0, _], .. }) => return Err(f64::NEG_INFINITY),
            Some(_) => return Err(f64::NAN),
        };
        for (bin, &term) in (self.base.unwrap_or(0)..).zip(&self.bins).filter(|(_, t)| **t != 0) {
            sum.add(Dyadic::new(term, bin * BIN_BITS));
        }
        Ok(sum)
    }

    /// Its [`value`](Self::value) [`over`](Dyadic::over) `divisor`. Most sums need no big integer.
    pub fn over(&self, divisor: f64) -> f64 {
        match self.narrow() {
            Some((mantissa, exponent)) => scaled(mantissa as f64 / divisor, exponent),
            None => self.value().map_or_else(|special| special, |sum| sum.over(divisor)),
        }
    }

    /// Its odd mantissa and its exponent, if no bit of that would be cut off.
    fn narrow(&self) -> Option<(i128, i32)> {
        let bins = (self.base.filter(|_| self.rare.is_none())?..).zip(self.bins);
        let mut bins = bins.filter(|(_, term)| *term != 0);
        let (lowest, mut sum) = bins.next()?;
        for (bin, term) in bins {
            sum = sum.checked_add(term.checked_mul(1 << ((bin - lowest) * BIN_BITS))?)?;
        }
        let odd = sum.checked_shr(sum.trailing_zeros())?;
        (odd.unsigned_abs() >> KEPT_BITS == 0)
            .then_some((odd, lowest * BIN_BITS + sum.trailing_zeros() as i32))
    }

    /// Whether both are the same number, or the same kind of NaN or infinity.
    pub fn equals(&self, other: &Self) -> bool {
        let exact = |sum: &Self| {
            let value = sum.value().map(Dyadic::reduced).map_err(f64::to_bits);
            value.map(|value| (value.mantissa, value.exponent))
        };
        exact(self) == exact(other)
    }

    pub fn write(&self, bytes: &mut Vec<u8>) {
        bytes.extend(self.base.unwrap_or(i32::MIN).to_le_bytes());
        self.bins.iter().for_each(|bin| write_short(*bin, bytes));
        bytes.push(self.rare.is_some().into());
        if let Some(rare) = &self.rare {
            let Dyadic { mantissa, exponent } = rare.overflow.clone().reduced();
            let mantissa = mantissa.to_signed_bytes_le();
            rare.not_finite.iter().for_each(|count| bytes.extend(count.to_le_bytes()));
            bytes.extend(exponent.to_le_bytes());
            bytes.extend((mantissa.len() as u32).to_le_bytes());
            bytes.extend(mantissa);
        }
    }

    pub fn read(bytes: &mut &[u8]) -> Option<Self> {
        let base = Some(i32::from_le_bytes(next(bytes)?)).filter(|&base| base != i32::MIN);
        let bins = [read_short(bytes)?, read_short(bytes)?, read_short(bytes)?];
        if next(bytes)? == [0] {
            return Some(Self { bins, base, rare: None });
        }
        let not_finite = [next(bytes)?, next(bytes)?, next(bytes)?].map(i64::from_le_bytes);
        let (exponent, len) = (i32::from_le_bytes(next(bytes)?), u32::from_le_bytes(next(bytes)?));
        let overflow =
            Dyadic::new(BigInt::from_signed_bytes_le(bytes.split_off(..len as usize)?), exponent);
        Some(Self { bins, base, rare: Some(Box::new(Rare { overflow, not_finite })) })
    }
}

/// Takes `N` bytes off the front.
#[inline]
fn next<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(terms: &[(f64, i64)]) -> f64 {
        let mut total = ExactSum::default();
        for &(value, weight) in terms {
            let (mut one, mut bytes) = (ExactSum::default(), Vec::new());
            one.add(value, weight);
            total.merge(&one);
            total.write(&mut bytes);
            total = ExactSum::read(&mut &bytes[..]).unwrap();
        }
        total.over(1.0)
    }

    #[test]
    fn a_narrow_sum_rounds_as_a_big_integer_does() {
        let (mut total, mut narrow) = (ExactSum::default(), 0);
        for n in 1..20_000 {
            if n % 7 == 0 {
                total = ExactSum::default();
            }
            total.add(
                f64::from(n * 7919 % 1009 - 500) / 7.0 * 2_f64.powi(n * n % 61),
                1 + i64::from(n % 3),
            );
            narrow += usize::from(total.narrow().is_some());
            assert_eq!(total.over(3.0).to_bits(), total.value().unwrap().over(3.0).to_bits());
        }
        assert!((1000..19_000).contains(&narrow));
    }

    #[test]
    fn a_value_that_leaves_takes_its_rounding_with_it() {
        assert_eq!(sum(&[(0.1, 1), (1e300, 1), (5e-324, 1), (1e300, -1), (0.1, -1)]), 5e-324);
        assert_eq!(sum(&[(f64::MAX, 3), (-0.25, 1), (f64::MAX, -3)]), -0.25);
        assert_eq!(sum(&[(0.1, 10)]), 1.0);
        assert_eq!(sum(&[(1.5, i64::MAX), (2.0, 1), (1.5, -i64::MAX)]), 2.0);
    }

    #[test]
    fn rounds_once_to_nearest() {
        assert_eq!(sum(&[(1.0, 1), (f64::EPSILON / 2.0, 1)]), 1.0);
        assert_eq!(sum(&[(1.0, 1), (f64::EPSILON / 2.0, 1), (1e-200, 1)]), 1.0 + f64::EPSILON);
        assert_eq!(sum(&[(-1.0, 1), (-f64::EPSILON / 2.0, 1), (1e-200, 1)]), -1.0);
    }

    #[test]
    fn infinities_and_nans_come_and_go() {
        assert_eq!(sum(&[(1.0, 1), (f64::INFINITY, 1)]), f64::INFINITY);
        assert!(sum(&[(f64::NEG_INFINITY, 1), (f64::INFINITY, 1)]).is_nan());
        assert_eq!(sum(&[(1.0, 1), (f64::NAN, 1), (f64::NAN, -1)]), 1.0);
    }
}
