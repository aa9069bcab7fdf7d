//! Counters.

use std::collections::BTreeMap;

use serde::Serialize;

macro_rules! stats {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a sensor, or one of its threads, has done.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
        #[non_exhaustive]
        pub struct Stats {
            $($(#[$doc])* pub $name: u64,)*
            /// The application parsers' counters.
            pub protocols: weir_protocols::Stats,
            /// Those of single protocols.
            pub parsers: weir_protocols::Counters,
        }

        impl Stats {
            /// Adds another thread's counters.
            pub fn merge(&mut self, other: &Stats) {
                $(self.$name += other.$name;)*
                self.protocols.merge(&other.protocols);
                self.parsers.merge(&other.parsers);
            }

            /// Every counter with its name. Those of the parsers start with `app_`.
            pub fn iter(&self) -> impl Iterator<Item = (String, u64)> {
                let parsers = serde_json::to_value(&self.protocols).and_then(serde_json::from_value::<BTreeMap<String, u64>>);
                let parsers = parsers.unwrap_or_default().into_iter().map(|(name, count)| (format!("app_{name}"), count));
                let single = self.parsers.iter().map(|(name, count)| (format!("app_{name}"), count));
                let parsers = parsers.chain(single.collect::<Vec<_>>());
                [$((stringify!($name).to_owned(), self.$name),)*].into_iter().chain(parsers)
            }
        }
    };
}

stats! {
    /// Packets taken in.
    packets,
    /// Their captured bytes.
    bytes,
    /// Packets that the kernel dropped because the sensor was finished with their flow. They are not in `packets`.
    packets_bypassed,
    /// Their bytes on the wire.
    bytes_bypassed,
    /// Frames with no IP packet in them.
    not_ip,
    /// Those of them whose link type is not one that Weir reads.
    unknown_link,
    /// Packets with more tags, tunnels or extension headers than are opened.
    too_deep,
    /// Frames that the capture cut short.
    frames_cut,
    /// The bytes that those frames lack.
    bytes_cut,
    /// Packets kept out of reassembly for a bad checksum.
    bad_checksums,
    /// IP fragments.
    fragments,
    /// Datagrams completed from fragments.
    datagrams_reassembled,
    /// Datagrams whose last fragment never came.
    datagrams_expired,
    /// Unfinished datagrams dropped at `stream.fragment_memory`.
    datagrams_evicted,
    /// Fragments that their receiver discards, that reach past their datagram's end, or that lie too deep in others.
    fragments_invalid,
    /// Flows begun.
    flows,
    /// Flows in the table now.
    flows_active,
    /// Flows that timed out.
    flows_expired,
    /// Packets taken for part of a flow on another VLAN, because too many VLANs have their addresses and ports.
    joined_across_vlans,
    /// Flows ended early at `flow.max`.
    flows_evicted,
    /// Flows ended early at `flow.memory`.
    flows_evicted_for_memory,
    /// Times that a flow went on without its bodies or its parser's state at `flow.memory`.
    flows_trimmed_for_memory,
    /// Bytes that all flows hold now.
    flow_memory,
    /// Holes in TCP streams whose bytes were never captured.
    gaps,
    /// Holes given up at `stream.out_of_order`.
    gaps_forced,
    /// Streams that reached `stream.depth`.
    depth_reached,
    /// Bytes past that depth, which are searched packet by packet and not parsed.
    bytes_past_depth,
    /// Retransmissions that differ from the bytes first seen.
    overlaps_differing,
    /// Times that a rule was checked in full.
    checks,
    /// Searches given up at `detect.step_limit`.
    step_limit_reached,
    /// Regex searches given up at `detect.pcre_match_limit`.
    pcre_limit_reached,
    /// Alerts raised.
    alerts,
    /// Matches that a threshold, a suppression or a `pass` rule kept quiet.
    alerts_suppressed,
    /// Alerts dropped at `detect.packet_alerts`.
    alerts_overflowed,
    /// Live entries dropped at `detect.host_entries`.
    host_entries_evicted,
    /// Times that a flow changed workers.
    moves,
    /// Runs of one flow's packets that another worker matched ahead.
    spreads,
    /// Times that a flow waited for such a run.
    stalls,
/// TCP packets that joined no stream, because `stream.midstream` is off and their handshake was not seen.
packets_not_picked_up,
/// Files and certificate chains that were passed on to be stored.
files_stored,
/// Of those, the files that were longer than what is stored of each.
files_stored_in_part,
/// Those for which there was no room.
files_not_stored,
}
