//! Community ID version 1: the flow hash that Zeek, Suricata and others share.

use base64::prelude::{BASE64_STANDARD, Engine};
use sha1::{Digest, Sha1};

use crate::tuple::Tuple;

/// The ICMP types that answer each other, for IPv4 and IPv6.
const ICMP_PAIRS: [&[[u8; 2]]; 2] = [
    &[[8, 0], [13, 14], [15, 16], [10, 9], [17, 18]],
    &[[128, 129], [133, 134], [135, 136], [130, 131], [139, 140], [144, 145]],
];

/// The ID of a flow whose first packet had this tuple and, if it was ICMP, this type and code.
pub fn community_id(tuple: &Tuple, icmp: Option<[u8; 2]>, seed: u16) -> String {
    let (mut ports, mut one_way) = (tuple.ports, false);
    if let Some([kind, code]) = icmp {
        let answer = |&[a, b]: &[u8; 2]| (kind == a).then_some(b).or((kind == b).then_some(a));
        let counterpart = ICMP_PAIRS[usize::from(tuple.ipv6)].iter().find_map(answer);
        ports = Some([kind.into(), counterpart.unwrap_or(code).into()]);
        one_way = counterpart.is_none();
    }
    let end = |index: usize| (tuple.addresses[index], ports.map(|ports| ports[index]));
    let ends = if one_way || end(0) <= end(1) { [end(0), end(1)] } else { [end(1), end(0)] };
    let mut hash = Sha1::new_with_prefix(seed.to_be_bytes());
    for (address, _) in ends {
        hash.update(&address.0.to_be_bytes()[if tuple.ipv6 { 0 } else { 12 }..]);
    }
    hash.update([tuple.protocol, 0]);
    for port in ends.iter().filter_map(|end| end.1) {
        hash.update(port.to_be_bytes());
    }
    format!("1:{}", BASE64_STANDARD.encode(hash.finalize()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use weir_packet::build::{Path, decode};

    /// The example in the specification.
    #[test]
    fn both_directions_give_the_published_id() {
        let path = Path::new("128.232.110.120:34855", "66.35.250.204:80");
        for path in [path, path.reversed()] {
            let tuple = Tuple { protocol: 6, ..Tuple::of_packet(&decode(&path.udp(b""))) };
            assert_eq!(community_id(&tuple, None, 0), "1:LQU9qZlK+B5F3KDmev6m5PMibrg=");
        }
    }
}
