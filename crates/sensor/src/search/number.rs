//! The numbers of `byte_test`, `byte_jump`, `byte_extract` and `byte_math`.

use weir_rules::{Comparison, Operator};

/// The number in `bytes`, which are at most eight.
pub(super) fn binary(bytes: &[u8], little_endian: bool) -> u64 {
    let shift_in = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
    if little_endian { bytes.iter().rfold(0, shift_in) } else { bytes.iter().fold(0, shift_in) }
}

/// The number that `text` starts with, read as C's `strtoull` does, and the bytes that it takes.
pub(super) fn text(text: &[u8], base: u8) -> Option<(u64, usize)> {
    let mut rest = text.trim_ascii_start();
    let negative = rest.first() == Some(&b'-');
    if let [b'+' | b'-', unsigned @ ..] = rest {
        rest = unsigned;
    }
    let base = match (base, rest) {
        (0 | 16, [b'0', b'x' | b'X', digit, ..]) if digit.is_ascii_hexdigit() => {
            rest = &rest[2..];
            16
        }
        (0, [b'0', ..]) => 8,
        (0, _) => 10,
        (base, _) => u32::from(base),
    };
    let (mut value, mut digits) = (0u64, 0);
    for digit in rest.iter().map_while(|&byte| char::from(byte).to_digit(base)) {
        value = value.checked_mul(base.into())?.checked_add(digit.into())?;
        digits += 1;
    }
    (digits > 0).then(|| (if negative { value.wrapping_neg() } else { value }, text.len() - rest.len() + digits))
}

pub(super) fn compare(left: u64, comparison: Comparison, right: u64) -> bool {
    match comparison {
        Comparison::Less => left < right,
        Comparison::LessOrEqual => left <= right,
        Comparison::Equal => left == right,
        Comparison::GreaterOrEqual => left >= right,
        Comparison::Greater => left > right,
        Comparison::And => left & right != 0,
        Comparison::Xor => left != right,
    }
}

pub(super) fn calculate(left: u64, operator: Operator, right: u64) -> u64 {
    let shift = u32::try_from(right).unwrap_or(u32::MAX);
    match operator {
        Operator::Add => left.wrapping_add(right),
        Operator::Subtract => left.wrapping_sub(right),
        Operator::Multiply => left.wrapping_mul(right),
        Operator::Divide => left.checked_div(right).unwrap_or(0),
        Operator::ShiftLeft => left.unbounded_shl(shift),
        Operator::ShiftRight => left.unbounded_shr(shift),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_read_as_strtoull_reads_it() {
        assert_eq!(text(b" 12ab", 10), Some((12, 3)));
        assert_eq!(text(b"0x1Fz", 0), Some((31, 4)));
        assert_eq!(text(b"0178", 0), Some((15, 3)));
        assert_eq!(text(b"-1", 10), Some((u64::MAX, 2)));
        assert_eq!(text(b"x", 16), None);
        assert_eq!(text(b"99999999999999999999999", 10), None);
    }
}
