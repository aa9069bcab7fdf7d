//! A network card's settings, through the `SIOCETHTOOL` request. Each command's argument is a list of 32-bit words.

use std::io;
use std::os::fd::AsRawFd;

use super::interface::Interface;
use crate::error::{Context, Result};
use crate::socket::{self, Plain};

// From <linux/ethtool.h>.
const GET_COALESCE: u32 = 0x0e;
const GET_RINGS: u32 = 0x10;
const GET_RX_CHECKSUM: u32 = 0x14;
const GET_TX_CHECKSUM: u32 = 0x16;
const GET_TSO: u32 = 0x1e;
const GET_FLAGS: u32 = 0x25;
const SET_FLAGS: u32 = 0x26;
const GET_GRO: u32 = 0x2b;
const SET_GRO: u32 = 0x2c;
const GET_CHANNELS: u32 = 0x3c;
const GET_RSS: u32 = 0x46;
const FLAG_LRO: u32 = 1 << 15;
const HASH_XOR: u8 = 1 << 1;

/// Work that the card or the kernel does on frames before a capture sees them. What a driver lacks reads as off.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offloads {
    /// Generic receive offload: the kernel merges TCP segments into frames above the MTU.
    pub gro: bool,
    /// Large receive offload: the card does the same.
    pub lro: bool,
    /// TCP segmentation offload: this machine's own frames are captured before they are cut to the MTU.
    pub tso: bool,
    /// The card checks the checksums of what it receives.
    pub rx_checksum: bool,
    /// This machine's own frames are captured before their checksums are filled in.
    pub tx_checksum: bool,
}

/// The card's receive ring, in frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RingSize {
    /// The size in use.
    pub current: u32,
    /// The largest that the card allows.
    pub max: u32,
}

/// How long the card holds received frames before it interrupts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Coalescing {
    /// The longest delay, in microseconds.
    pub micros: u32,
    /// The most frames held.
    pub frames: u32,
    /// Whether the driver varies the delay with the load.
    pub adaptive: bool,
}

/// How the card spreads frames over its receive queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReceiveQueues {
    /// Queues in use.
    pub count: u32,
    /// Whether both directions of a flow reach one queue, if the driver says.
    pub symmetric: Option<bool>,
    /// The length of the card's hash key, in bytes.
    pub key_len: usize,
}

impl Interface {
    /// The offloads that are on.
    pub fn offloads(&self) -> Offloads {
        let on = |command| self.value(command) != 0;
        Offloads {
            gro: on(GET_GRO),
            lro: self.value(GET_FLAGS) & FLAG_LRO != 0,
            tso: on(GET_TSO),
            rx_checksum: on(GET_RX_CHECKSUM),
            tx_checksum: on(GET_TX_CHECKSUM),
        }
    }

    /// The receive ring's size, if the driver reports it.
    pub fn ring_size(&self) -> Option<RingSize> {
        self.ethtool(&[GET_RINGS]).ok().map(|words| RingSize { current: words[5], max: words[1] })
    }

    /// The interrupt delay, if the driver reports it.
    pub fn coalescing(&self) -> Option<Coalescing> {
        let words = self.ethtool(&[GET_COALESCE]).ok()?;
        Some(Coalescing { micros: words[1], frames: words[2], adaptive: words[10] != 0 })
    }

    /// The receive queues, if the driver reports them.
    pub fn receive_queues(&self) -> Option<ReceiveQueues> {
        let channels = self.ethtool(&[GET_CHANNELS]).ok()?;
        let mut queues = ReceiveQueues { count: channels[5] + channels[8], symmetric: None, key_len: 0 };
        // Asked for no table and no key, the kernel gives their sizes. Then it is asked for the key alone.
        let key_len = self.ethtool(&[GET_RSS]).map_or(0, |sizes| sizes[3]);
        if let Some(Ok(words)) = (1..=256).contains(&key_len).then(|| self.ethtool(&[GET_RSS, 0, 0, key_len])) {
            let [function, transform, ..] = words[4].to_ne_bytes();
            let key: Vec<u8> = words[6..].iter().flat_map(|word| word.to_ne_bytes()).take(key_len as usize).collect();
            queues.symmetric = Some(function == HASH_XOR || transform != 0 || is_symmetric_key(&key));
            queues.key_len = key.len();
        }
        Some(queues)
    }

    /// Turns GRO and LRO on or off. With both off, frames are seen as they were on the wire.
    pub(super) fn set_merging(&self, gro: bool, lro: bool) -> Result<()> {
        let current = self.offloads();
        let flags = self.value(GET_FLAGS) & !FLAG_LRO | if lro { FLAG_LRO } else { 0 };
        let changes = [(current.gro != gro, [SET_GRO, gro.into()]), (current.lro != lro, [SET_FLAGS, flags])];
        for (_, command) in changes.iter().filter(|(differs, _)| *differs) {
            self.ethtool(command).needs("CAP_NET_ADMIN", format_args!("cannot change offloads on {}", self.name()))?;
        }
        Ok(())
    }

    fn value(&self, command: u32) -> u32 {
        self.ethtool(&[command]).map_or(0, |words| words[1])
    }

    fn ethtool(&self, command: &[u32]) -> io::Result<[u32; 128]> {
        let mut words = [0; 128];
        words[..command.len()].copy_from_slice(command);
        let mut request = libc::ifreq::zeroed();
        for (to, from) in request.ifr_name.iter_mut().zip(self.name().bytes()) {
            *to = from as libc::c_char;
        }
        request.ifr_ifru.ifru_data = words.as_mut_ptr().cast();
        // SAFETY: the name is short enough to end in a zero, and `words` outlives the call and is longer than the
        // answer to any of this module's commands.
        socket::check(unsafe { libc::ioctl(self.kernel.as_raw_fd(), libc::SIOCETHTOOL as _, &raw mut request) })?;
        Ok(words)
    }
}

/// A Toeplitz hash ignores the order of addresses and of ports if its key repeats every 16 bits.
fn is_symmetric_key(key: &[u8]) -> bool {
    key.windows(3).all(|bytes| bytes[0] == bytes[2])
}
