//! Lists of addresses and of ports: `[10.0.0.0/8, ![10.1.0.0/16, $LAB]]`.

use crate::Cause;
use crate::ranges::{self, Range};
use crate::syntax::value::{negation, number, out_of_range};
use crate::syntax::{Fault, Result};
use std::net::{IpAddr, Ipv4Addr};
use weir_packet::Address;

/// How deep lists and variables may nest, which also ends a variable that refers to itself.
pub(super) const MAX_DEPTH: usize = 32;

const IPV4: Range = (Address::v4(0).0, Address::v4(u32::MAX).0);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Domain {
    Addresses,
    Ports,
}

/// Gives the value of `$NAME`, from the whole word and the depth.
pub(super) type Lookup<'a> = dyn FnMut(&str, usize) -> Result<Vec<Range>> + 'a;

impl Domain {
    fn all(self) -> Vec<Range> {
        vec![(0, if self == Domain::Ports { u16::MAX.into() } else { u128::MAX })]
    }

    /// A list is its plain items, or everything if it has none, less its negated items.
    pub(super) fn parse(self, text: &str, depth: usize, lookup: &mut Lookup) -> Result<Vec<Range>> {
        if depth > MAX_DEPTH {
            let reason = format!("lists and variables nest more than {MAX_DEPTH} deep, or a variable refers to itself");
            return Err(Fault::new(Cause::Limit, text, reason));
        }
        let (mut included, mut excluded, mut has_plain) = (Vec::new(), Vec::new(), false);
        for item in items(text)? {
            let (negated, item) = negation(item);
            has_plain |= !negated;
            let into = if negated { &mut excluded } else { &mut included };
            match item.strip_prefix('[').and_then(|item| item.strip_suffix(']')) {
                Some(list) => into.extend(self.parse(list, depth + 1, lookup)?),
                None if item.starts_with('$') => into.extend(lookup(item, depth + 1)?),
                None if item.eq_ignore_ascii_case("any") => into.extend(self.all()),
                None if self == Domain::Ports => into.push(ports(item)?),
                None => into.extend(addresses(item)?),
            }
            // Keeps a list that names a large variable many times from growing with the product.
            if into.len() > 1 << 16 && into.len() > into.capacity() / 4 * 3 {
                *into = ranges::merge(std::mem::take(into));
                into.reserve(into.len());
            }
        }
        Ok(ranges::subtract(&if has_plain { ranges::merge(included) } else { self.all() }, &ranges::merge(excluded)))
    }
}

/// Splits at commas and spaces that are outside brackets.
fn items(text: &str) -> Result<Vec<&str>> {
    let (mut items, mut depth, mut start) = (Vec::new(), 0i32, 0);
    for (at, byte) in text.bytes().chain([b',']).enumerate() {
        depth += i32::from(byte == b'[') - i32::from(byte == b']');
        let item = || text[start..at].trim_ascii();
        if depth == 0 && (byte == b',' || byte.is_ascii_whitespace()) && item() != "!" {
            items.extend(Some(item()).filter(|item| !item.is_empty()));
            start = at + 1;
        }
    }
    match (start > text.len(), items.is_empty()) {
        (false, _) => Err(Fault::new(Cause::Syntax, &text[start..], "a bracket has no partner, or `!` has no item")),
        (true, true) => Err(Fault::new(Cause::BadValue, text, "the list is empty")),
        (true, false) => Ok(items),
    }
}

fn ports(text: &str) -> Result<Range> {
    let port = |text: &str, open| match text {
        "" => Ok(open),
        _ if text.starts_with(|c: char| c.is_ascii_digit()) => number::<u16>(text),
        _ => Err(Fault::expected("a port", text)),
    };
    let (first, last) = text.split_once(':').unwrap_or((text, text));
    ordered(text, port(first, 0)?.into(), port(last, u16::MAX)?.into())
}

fn ordered(text: &str, first: u128, last: u128) -> Result<Range> {
    if first <= last { Ok((first, last)) } else { Err(Fault::new(Cause::BadValue, text, "the range runs backwards")) }
}

fn address(text: &str) -> Result<(u128, u32)> {
    match text.parse().map_err(|_| Fault::expected("an address", text))? {
        IpAddr::V4(address) => Ok((Address::v4(address.into()).0, 32)),
        IpAddr::V6(address) => Ok((address.into(), 128)),
    }
}

/// An address, a network or a range. An IPv6 network such as `::/0` does not cover IPv4, which is mapped into it.
fn addresses(text: &str) -> Result<Vec<Range>> {
    let range = if let Some((first, last)) = text.split_once('-') {
        let ((first, first_bits), (last, last_bits)) = (address(first)?, address(last)?);
        if first_bits != last_bits {
            return Err(Fault::new(Cause::BadValue, text, "the range mixes IPv4 and IPv6"));
        }
        ordered(text, first, last)?
    } else {
        let (network, prefix) = text.split_once('/').map_or((text, None), |(network, prefix)| (network, Some(prefix)));
        let (network, bits) = address(network)?;
        let length = prefix.map_or(Ok(bits), prefix_length)?;
        let host_bits = bits.checked_sub(length).ok_or_else(|| out_of_range(prefix.unwrap_or(text)))?;
        let hosts = u128::MAX.checked_shr(128 - host_bits).unwrap_or(0);
        (network & !hosts, network | hosts)
    };
    Ok(if range.0 < IPV4.0 { ranges::subtract(&[range], &[IPV4]) } else { vec![range] })
}

fn prefix_length(text: &str) -> Result<u32> {
    match text.parse::<Ipv4Addr>().map(u32::from) {
        Ok(mask) if mask.leading_ones() == mask.count_ones() => Ok(mask.count_ones()),
        Ok(_) => Err(Fault::expected("a netmask", text)),
        Err(_) => number(text),
    }
}
