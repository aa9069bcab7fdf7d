//! What is odd about a frame's headers, by the names that `decode-event` uses.
//!
//! This is apart from decoding, which passes over all that it can, so that it costs nothing unless it is asked for.

mod ip;
mod link;
mod raise;
mod transport;
mod tunnel;

use self::raise::Raise;
use crate::{Fault, Packet};

impl Packet<'_> {
    /// Gives `raise` the name of each oddity in its headers, those of its tunnels too.
    #[inline]
    pub fn oddities(&self, mut raise: impl FnMut(&'static str)) {
        let is_plain =
            self.fault().is_none() && self.ip_offset() == 14 && self.is_ipv4() && self.ip_header().len() == 20;
        // No options, or a timestamp in its usual place.
        if !(is_plain
            && self.tcp().is_some_and(|tcp| matches!(tcp.option_bytes(), [] | [1, 1, 8, 10, _, _, _, _, _, _, _, _])))
        {
            self.all_oddities(&mut raise);
        }
    }

    fn all_oddities(&self, raise: Raise) {
        if self.fault() == Some(Fault::TooDeep) {
            raise("too_many_layers");
        }
        link::check(&self.frame, raise);
        for depth in 0..self.tunnel_depth() {
            self.at_depth(depth).check_layer(raise);
        }
        if self.is_ip() {
            self.check_layer(raise);
        }
    }

    fn check_layer(&self, raise: Raise) {
        let is_cut = self.frame.wire_len as usize > self.frame.data.len();
        if self.headers.end as usize > self.frame.data.len() {
            return raise(if self.is_ipv4() { "ipv4.trunc_pkt" } else { "ipv6.trunc_pkt" });
        }
        if self.is_ipv4() {
            ip::options(self.ip_header(), raise)
        } else {
            ip::extensions(self.ip_packet(), raise)
        }
        if !self.is_fragment() && !is_cut {
            transport::check(self, raise);
        }
    }
}
