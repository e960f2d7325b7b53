//! Integers in as few bytes as they need. Most counts and sums are far smaller than their type.

/// Appends the number of bytes that follow, and then the magnitude above the sign.
#[inline]
pub(super) fn write_short(value: i128, bytes: &mut Vec<u8>) {
    let folded = (value << 1 ^ value >> 127) as u128;
    let unused = folded.leading_zeros() as usize / 8;
    bytes.push(16 - unused as u8);
    // A copy of fixed length takes no call.
    bytes.extend_from_slice(&folded.to_le_bytes());
    bytes.truncate(bytes.len() - unused);
}

/// Takes what [`write_short`] wrote off the front.
#[inline]
pub(super) fn read_short(bytes: &mut &[u8]) -> Option<i128> {
    let len = *bytes.split_off_first()?;
    let digits = bytes.split_off(..len.into())?.iter();
    let folded = digits.rfold(0, |folded, &byte| folded << 8 | u128::from(byte));
    Some((folded >> 1) as i128 ^ -((folded & 1) as i128))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_of_every_length_come_back() {
        let powers = (0..128).map(|bit| 1_i128 << bit);
        let values =
            Vec::from_iter(powers.flat_map(|it| [it, it.wrapping_sub(1), !it, it.wrapping_neg()]));
        let mut bytes = Vec::new();
        values.iter().for_each(|&value| write_short(value, &mut bytes));
        let mut rest = &bytes[..];
        assert_eq!(Vec::from_iter(std::iter::from_fn(|| read_short(&mut rest))), values);
        assert_eq!(read_short(&mut &[2, 1][..]), None);
    }
}
