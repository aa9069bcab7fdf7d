//! A link's speed.

use std::str::FromStr;

use serde::Deserialize;

/// Bits per second, written like `"100Mbit"`, `"2.5 Gbit/s"` or `"10Gbps"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Rate(pub u64);

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("`{text}` is not a rate; write one like \"100Mbit\" or \"10Gbit\"");
        let unit_at = text.find(|c: char| !c.is_ascii_digit() && c != '.').ok_or_else(invalid)?;
        let (number, unit) = (&text[..unit_at], text[unit_at..].trim());
        // "MBps" would be bytes, so the case of "bps" matters.
        let prefix = ["bit/s", "bit", "bps"].iter().find_map(|bits| unit.strip_suffix(bits)).ok_or_else(invalid)?;
        let scale = match prefix {
            "" => 1.0,
            "k" | "K" => 1e3,
            "m" | "M" => 1e6,
            "g" | "G" => 1e9,
            _ => return Err(invalid()),
        };
        let bits = number.parse::<f64>().map_err(|_| invalid())? * scale;
        if bits < 1e3 { Err(format!("`{text}` is below the lowest rate, 1kbit")) } else { Ok(Self(bits as u64)) }
    }
}

impl TryFrom<String> for Rate {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_bits_and_refuses_bytes() {
        assert_eq!("100Mbit".parse(), Ok(Rate(100_000_000)));
        assert_eq!("2.5 Gbit/s".parse(), Ok(Rate(2_500_000_000)));
        assert_eq!("10Gbps".parse(), Ok(Rate(10_000_000_000)));
        for text in ["100", "100MB", "100MBps", "0Mbit", "fast", "1.2.3Mbit"] {
            assert!(text.parse::<Rate>().is_err(), "{text}");
        }
    }
}
