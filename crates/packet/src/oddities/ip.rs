//! Oddities of IP headers.

use super::raise::{Raise, each};
use crate::be16;

pub(super) fn start_v4(data: &[u8]) -> Result<(), &'static str> {
    let header = data.first_chunk::<20>().ok_or("ipv4.pkt_too_small")?;
    let (length, total) = (usize::from(header[0] & 0xf) * 4, usize::from(u16::from_be_bytes([header[2], header[3]])));
    match () {
        _ if header[0] >> 4 != 4 => Err("ipv4.wrong_ip_version"),
        _ if length < 20 => Err("ipv4.hlen_too_small"),
        _ if total < length => Err("ipv4.iplen_smaller_than_hlen"),
        _ if length > data.len() => Err("ipv4.trunc_pkt"),
        _ => Ok(()),
    }
}

pub(super) fn start_v6(data: &[u8]) -> Result<(), &'static str> {
    if data.first_chunk::<40>().ok_or("ipv6.pkt_too_small")?[0] >> 4 != 6 {
        return Err("ipv6.wrong_ip_version");
    }
    let (data, mut outcome) =
        (data.get(..40 + usize::from(be16(data, 4).unwrap_or(0))).ok_or("ipv6.trunc_pkt")?, Ok(()));
    extensions(data, &mut |event| {
        if event == "ipv6.trunc_exthdr" {
            outcome = Err(event)
        }
    });
    outcome
}

/// RFC 791, section 3.1.
pub(super) fn options(header: &[u8], raise: Raise) {
    let (mut rest, mut seen) = (header.get(20..).unwrap_or_default(), 0u32);
    while let Some(&kind) = rest.first().filter(|&&kind| kind != 0) {
        if kind == 1 {
            rest = &rest[1..];
            continue;
        }
        let Some(&length) = rest.get(1) else { return raise("ipv4.opt_eol_required") };
        let Some(option) = rest.split_off(..usize::from(length)).filter(|_| length >= 2) else {
            return raise("ipv4.opt_invalid_len");
        };
        let (fits, least_pointer) = match kind {
            7 | 131 | 137 => (length >= 3, 4),
            68 => (length >= 5, 5),
            130 | 133 => (length >= 3, 0),
            134 => (length >= 10, 0),
            136 | 148 => (length == 4, 0),
            _ => {
                raise("ipv4.opt_invalid");
                continue;
            }
        };
        let is_astray = fits
            && least_pointer > 0
            && (option[2] < least_pointer || option[2] > length + 1 || least_pointer == 4 && option[2] % 4 != 0);
        each(
            raise,
            [
                (seen >> (kind & 31) & 1 != 0, "ipv4.opt_duplicate"),
                (!fits, "ipv4.opt_invalid_len"),
                (is_astray, "ipv4.opt_malformed"),
            ],
        );
        seen |= 1 << (kind & 31);
    }
}

/// RFC 8200, section 4.
pub(super) fn extensions(packet: &[u8], raise: Raise) {
    let (Some(&(mut kind)), Some(mut rest)) = (packet.get(6), packet.get(40..)) else { return };
    let mut counts = [0u8; 6];
    loop {
        let words = rest.get(1).map(|&words| usize::from(words));
        let (index, length, repeated) = match kind {
            0 => (0, words.map(|it| 8 * it + 8), "ipv6.exthdr_dupl_hh"),
            60 => (1, words.map(|it| 8 * it + 8), "ipv6.exthdr_dupl_dh"),
            43 => (2, words.map(|it| 8 * it + 8), "ipv6.exthdr_dupl_rh"),
            44 => (3, Some(8), "ipv6.exthdr_dupl_fh"),
            50 => (4, Some(8), "ipv6.exthdr_dupl_eh"),
            51 => (5, words.map(|it| 4 * it + 8), "ipv6.exthdr_dupl_ah"),
            // Mobility, HIP and shim6.
            135 | 139 | 140 => {
                let Some(header) = words.and_then(|it| rest.split_off(..8 * it + 8)) else {
                    return raise("ipv6.trunc_exthdr");
                };
                kind = header[0];
                continue;
            }
            _ => {
                return each(
                    raise,
                    [(kind == 59 && !rest.is_empty(), "ipv6.data_after_none_header"), (kind == 1, "ipv6.icmpv4")],
                );
            }
        };
        let Some(header) = length.and_then(|length| rest.split_off(..length)) else {
            return raise("ipv6.trunc_exthdr");
        };
        counts[index] = counts[index].saturating_add(1);
        // Destination options may stand on both sides of a routing header.
        if counts[index] == 2 + u8::from(kind == 60) {
            raise(repeated);
        }
        match kind {
            0 => hop_options(&header[2..], ["ipv6.hopopts_unknown_opt", "ipv6.hopopts_only_padding"], raise),
            60 => hop_options(&header[2..], ["ipv6.dstopts_unknown_opt", "ipv6.dstopts_only_padding"], raise),
            43 if header[2] == 0 => raise("ipv6.rh_type_0"),
            44 => {
                let place = be16(header, 2).unwrap_or(0) & 0xfff9;
                each(
                    raise,
                    [
                        (header[1] != 0, "ipv6.fh_non_zero_reserved_field"),
                        (place == 0, "ipv6.exthdr_useless_fh"),
                        (place & 1 != 0 && rest.len() % 8 != 0, "ipv6.frag_invalid_length"),
                    ],
                );
                if place != 0 {
                    return;
                }
            }
            50 => return,
            51 if header[2..4] != [0, 0] => raise("ipv6.exthdr_ah_res_not_null"),
            _ => {}
        }
        kind = header[0];
    }
}

fn hop_options(mut options: &[u8], [unknown, only_padding]: [&'static str; 2], raise: Raise) {
    let mut has_more = false;
    while let Some(&kind) = options.first() {
        let length = if kind == 0 { Some(1) } else { options.get(1).map(|&length| 2 + usize::from(length)) };
        if length.and_then(|length| options.split_off(..length)).is_none() {
            return raise("ipv6.exthdr_invalid_optlen");
        }
        // Padding, router alert, jumbogram and home address.
        if !matches!(kind, 0 | 1 | 5 | 0xc2 | 0xc9) {
            raise(unknown);
        }
        has_more |= kind > 1;
    }
    if !has_more {
        raise(only_padding);
    }
}
