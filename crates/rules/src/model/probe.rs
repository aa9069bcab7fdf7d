//! Tests that read a small format of their own out of a buffer.

use weir_packet::Address;

/// A self-contained test of a buffer's bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Probe {
    /// `ftpbounce`: the argument of a `PORT` command, at the cursor, names a host other than the sender.
    FtpBounce,
    Asn1(Asn1),
    /// `ber_data`: a BER element with this tag is at the cursor, which moves to its contents.
    BerData(u8),
    /// `ber_skip`: a BER element with this tag is at the cursor, which moves past it.
    BerSkip {
        tag: u8,
        optional: bool,
    },
}

/// `asn1`: some BER element has one of the named faults.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Asn1 {
    /// Where the first element starts.
    pub offset: i32,
    /// Whether `offset` counts from the cursor.
    pub relative: bool,
    /// An element that claims more than this length.
    pub oversize_length: Option<u32>,
    /// A bit string that claims more unused bits than it has bits.
    pub bitstring_overflow: bool,
    /// A decimal real of more than 256 bytes.
    pub double_overflow: bool,
}

impl Probe {
    /// The new cursor, if the test holds. `source` is the sender's address.
    pub fn run(&self, data: &[u8], cursor: usize, source: u128) -> Option<usize> {
        let rest = data.get(cursor..)?;
        match *self {
            Probe::FtpBounce => (port_address(rest)? != Address(source)).then_some(cursor),
            Probe::Asn1(ref asn1) => asn1.finds_fault(data, cursor).then_some(cursor),
            Probe::BerData(tag) => Element::read(rest).filter(|e| e.tag == tag).map(|e| cursor + e.header),
            Probe::BerSkip { tag, optional } => match Element::read(rest)? {
                element if element.tag == tag => cursor.checked_add(element.size()).filter(|&end| end <= data.len()),
                _ => optional.then_some(cursor),
            },
        }
    }
}

/// The address in `h1,h2,h3,h4,p1,p2` (RFC 959 §4.1.2).
fn port_address(argument: &[u8]) -> Option<Address> {
    let argument = argument.trim_ascii_start();
    let mut parts = argument[..argument.len().min(32)].split_inclusive(|&byte| byte == b',');
    let mut octet = || str::from_utf8(parts.next()?.strip_suffix(b",")?).ok()?.trim().parse::<u8>().ok();
    Some(Address::v4(u32::from_be_bytes([octet()?, octet()?, octet()?, octet()?])))
}

/// The identifier and length of a BER element (X.690 §8.1).
struct Element {
    /// The first identifier byte.
    tag: u8,
    header: usize,
    /// 0 if indefinite.
    length: usize,
}

impl Element {
    const BIT_STRING: u8 = 0x03;
    const REAL: u8 = 0x09;
    const CONSTRUCTED: u8 = 0x20;

    fn read(data: &[u8]) -> Option<Element> {
        let (&tag, rest) = data.split_first()?;
        let long_tag = if tag & 0x1f == 0x1f { rest.iter().take(5).position(|byte| byte & 0x80 == 0)? + 1 } else { 0 };
        let (&first, rest) = rest[long_tag..].split_first()?;
        let digits = match first {
            ..0x80 => return Some(Element { tag, header: 2 + long_tag, length: first.into() }),
            0x80..=0x88 => rest.get(..usize::from(first & 0x7f))?,
            _ => return None,
        };
        let length = digits.iter().fold(0usize, |length, &digit| length.saturating_mul(256) | usize::from(digit));
        Some(Element { tag, header: 2 + long_tag + digits.len(), length })
    }

    fn size(&self) -> usize {
        self.header.saturating_add(self.length)
    }
}

impl Asn1 {
    /// Bounds the work for one match; the faults that the option looks for are in a message's first elements.
    const MAX_ELEMENTS: usize = 256;

    /// Walks the first element and those inside it.
    fn finds_fault(&self, data: &[u8], cursor: usize) -> bool {
        let base = if self.relative { cursor } else { 0 };
        let Some(mut rest) = base.checked_add_signed(self.offset as isize).and_then(|start| data.get(start..)) else {
            return false;
        };
        if let Some(outer) = Element::read(rest).filter(|outer| outer.length > 0) {
            rest = &rest[..outer.size().min(rest.len())];
        }
        for _ in 0..Self::MAX_ELEMENTS {
            let Some(element) = Element::read(rest) else { break };
            if self.is_faulty(&element, rest.get(element.header).copied()) {
                return true;
            }
            let step = if element.tag & Element::CONSTRUCTED != 0 { element.header } else { element.size() };
            rest = rest.get(step..).unwrap_or_default();
        }
        false
    }

    fn is_faulty(&self, element: &Element, first_byte: Option<u8>) -> bool {
        let length = element.length;
        self.oversize_length.is_some_and(|limit| length > limit as usize)
            || match (element.tag, first_byte) {
                (Element::BIT_STRING, Some(unused)) => {
                    self.bitstring_overflow && length > 0 && length.saturating_mul(8) < unused.into()
                }
                (Element::REAL, Some(form)) => self.double_overflow && form & 0xc0 == 0 && length > 256,
                _ => false,
            }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounce_is_a_port_command_for_another_host() {
        let client = Address::v4(0x0a00_0001).0;
        assert_eq!(Probe::FtpBounce.run(b"PORT 10,0,0,2,4,1\r\n", 4, client), Some(4));
        assert_eq!(Probe::FtpBounce.run(b"PORT 10,0,0,1,4,1\r\n", 4, client), None);
        assert_eq!(Probe::FtpBounce.run(b"PORT 10,0\r\n", 4, client), None);
    }

    #[test]
    fn ber_probes_move_the_cursor() {
        let data = b"\x01\x01\xff\x04\x81\x02ab";
        assert_eq!(Probe::BerSkip { tag: 1, optional: false }.run(data, 0, 0), Some(3));
        assert_eq!(Probe::BerSkip { tag: 2, optional: true }.run(data, 0, 0), Some(0));
        assert_eq!(Probe::BerSkip { tag: 2, optional: false }.run(data, 0, 0), None);
        assert_eq!(Probe::BerData(4).run(data, 3, 0), Some(6));
    }

    #[test]
    fn asn1_finds_faults_in_nested_elements() {
        let bits = Probe::Asn1(Asn1 { bitstring_overflow: true, ..Asn1::default() });
        assert!(bits.run(b"\x30\x03\x03\x01\x20", 0, 0).is_some());
        assert!(bits.run(b"\x30\x03\x03\x01\x00", 0, 0).is_none());
        let size = Probe::Asn1(Asn1 { oversize_length: Some(1024), offset: -1, relative: true, ..Asn1::default() });
        assert!(size.run(b"x\x04\x82\x04\x01", 2, 0).is_some());
        assert!(size.run(b"x\x04\x82\x04\x00", 2, 0).is_none());
        assert!(size.run(b"\x04\x82\x04\x01", 0, 0).is_none());
    }
}
