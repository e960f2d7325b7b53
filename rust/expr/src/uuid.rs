//! UUIDs as text and bytes. The engine holds one as an integer that sorts as its bytes do.

pub(crate) fn from_bytes(bytes: &[u8]) -> Option<i128> {
    Some(i128::from_be_bytes(bytes.try_into().ok()?) ^ i128::MIN)
}

pub(crate) fn to_bytes(bits: i128) -> [u8; 16] {
    (bits ^ i128::MIN).to_be_bytes()
}

/// Thirty-two hexadecimal digits, with hyphens anywhere, and perhaps in braces.
pub(crate) fn parse(text: &str) -> Option<i128> {
    let text = text.strip_prefix('{').and_then(|it| it.strip_suffix('}')).unwrap_or(text);
    let digits = text.chars().filter(|&character| character != '-');
    (digits.clone().count() == 32).then_some(())?;
    let mut digits = digits.map(|digit| digit.to_digit(16));
    Some(digits.try_fold(0, |bits: i128, digit| Some(bits << 4 | i128::from(digit?)))? ^ i128::MIN)
}

pub(crate) fn display(bits: i128) -> String {
    let hex = format!("{:032x}", bits ^ i128::MIN);
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
