//! What logs say about a flow.

use std::hash::BuildHasher;

use serde::Serialize;
use weir_packet::{FlowKey, Side, Time};
use weir_protocols::Findings;

use crate::community::community_id;
use crate::tuple::Tuple;

/// A flow's identity and its totals so far. Arrays are indexed by [`Side::index`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Flow {
    /// Its addresses, ports and protocol.
    pub key: FlowKey,
    /// The side that opened it.
    pub client: Side,
    /// The time of its first packet.
    pub started: Time,
    /// The time of its latest packet.
    pub latest: Time,
    /// The packets that each side sent.
    pub packets: [u64; 2],
    /// Their bytes on the wire.
    pub bytes: [u64; 2],
    /// Every TCP flag that each side has set.
    pub tcp_flags: [u8; 2],
    /// The VLAN ids of its first packet, outermost first, and 0 for none.
    pub vlans: [u16; 2],
    /// The type and code of its first packet, if that was ICMP.
    pub icmp: Option<[u8; 2]>,
    /// Its application protocol, once that is known.
    pub app_proto: Option<&'static str>,
    /// Whether its TCP handshake is complete or, in other protocols, both sides have sent a packet.
    pub established: bool,
    /// Whether it has raised an alert.
    pub alerted: bool,
    /// The rest.
    pub detail: FlowDetail,
}

impl Flow {
    /// A flow that `client` opened at `started`, with no packet counted.
    #[inline]
    pub fn new(key: FlowKey, client: Side, started: Time) -> Flow {
        Flow {
            key,
            client,
            started,
            latest: started,
            packets: [0; 2],
            bytes: [0; 2],
            tcp_flags: [0; 2],
            vlans: [0; 2],
            icmp: None,
            app_proto: None,
            established: false,
            alerted: false,
            detail: FlowDetail::default(),
        }
    }

    /// EVE's `flow_id`. It is the same in every run, and small enough for tools that read numbers as doubles.
    pub fn id(&self) -> u64 {
        BuildHasher::hash_one(&ahash::RandomState::with_seeds(1, 2, 3, 4), (self.key, self.started)) >> 12
    }

    /// EVE's `community_id`.
    pub fn community_id(&self, seed: u16) -> String {
        community_id(&self.tuple(), self.icmp, seed)
    }

    /// Its tuple, from client to server.
    pub fn tuple(&self) -> Tuple {
        Tuple::of_flow(&self.key, self.client)
    }
}

/// Why a flow's record is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EndReason {
    /// It was silent for too long.
    Timeout,
    /// It was evicted at a limit.
    Forced,
    /// The input ended.
    Shutdown,
    /// A new connection took its addresses and ports.
    Reused,
    /// It was kept from the sensors, and these are its true totals.
    Shunted,
}

/// What is known of a flow only if a log or a rule asks for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct FlowDetail {
    /// What its protocol was taken for.
    pub findings: Findings,
    /// How many transactions it has had.
    pub transactions: u64,
    /// The id of the flow that announced it.
    pub parent: Option<u64>,
    /// The state of its TCP connection, if that is followed.
    pub tcp_state: Option<&'static str>,
    /// Whether its first segment was no SYN.
    pub is_midstream: bool,
    /// The flags that the client and the server have set since it has been followed.
    pub tcp_flags: [u8; 2],
    /// In how many places far apart the data of each has lain: one, or two for more.
    pub regions: [u8; 2],
    /// By side, whether its stream lacks bytes.
    pub gaps: [bool; 2],
    /// By side, the least and the greatest time to live.
    pub ttls: [[u8; 2]; 2],
    /// By side, the first MAC addresses that it has had.
    pub macs: [[Option<[u8; 6]>; 4]; 2],
    /// The type and code of the server's first ICMP message.
    pub icmp_answer: Option<[u8; 2]>,
    /// The security parameter index of its first ESP packet.
    pub spi: Option<u32>,
    /// Whether a `pass` rule has exempted it.
    pub is_passed: bool,
    /// Whether a `bypass` rule has.
    pub is_bypassed: bool,
}
