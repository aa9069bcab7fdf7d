//! All that a worker knows of one flow.

mod detail;
mod gaps;
mod held;
mod payload;
mod progress;
mod state;
mod tcp;
mod unseen;
mod variables;
mod window;

use weir_packet::{FlowKey, Packet, Side, protocol};

pub(crate) use self::detail::Detail;
pub(crate) use self::gaps::BodyGaps;
pub(crate) use self::held::{Held, HeldAlert, Mark};
pub(crate) use self::payload::PayloadState;
pub(crate) use self::progress::Progress;
pub(crate) use self::state::{FlowState, PayloadMode};
pub(crate) use self::tcp::Tcp;
pub(crate) use self::unseen::Unseen;
pub(crate) use self::variables::{Order, Text};
pub(crate) use self::window::{CHUNK, Window};
use crate::config::Config;

/// One flow. It is one `Send` value, so it can change workers.
pub(crate) struct Flow {
    pub(crate) state: FlowState,
    /// Absent until the first payload, so that a flood of SYNs costs little, and again once it has no more use.
    pub(crate) payload: Option<Box<PayloadState>>,
    /// What `payload` held when it last changed.
    payload_memory: u32,
    /// How much of its memory has been added to the sensor's account.
    charged: u32,
}

impl Flow {
    /// The flow that `packet` begins.
    pub(crate) fn new(key: FlowKey, sender: Side, packet: &Packet<'_>) -> Flow {
        Flow { state: FlowState::new(key, sender, packet), payload: None, payload_memory: 0, charged: 0 }
    }

    /// Follows up a change to the payload's state, which is let go if parsing has ended and no window is needed.
    #[inline]
    pub(crate) fn review_payload(&mut self, config: &Config) {
        if let Some(payload) = self.payload.as_ref().filter(|payload| payload.session.is_finished()) {
            if payload.is_opaque(config) {
                self.payload = None;
                self.state.mode = PayloadMode::Opaque;
            } else if self.state.key.protocol != protocol::TCP {
                self.payload = None;
                self.state.mode = PayloadMode::Raw;
            }
        }
        // No record will be written of what its parser holds.
        if self.state.passed && config.only_verdicts {
            self.payload = None;
        }
        if self.state.ignores_payload() && self.state.key.protocol == protocol::TCP {
            self.state.tcp.stop();
        }
        self.payload_memory = self.payload.as_ref().map_or(0, |payload| capped(payload.memory()));
    }

    /// The memory of its streams, parser and transactions.
    #[inline]
    pub(crate) fn memory(&self) -> usize {
        self.payload_memory as usize + self.state.memory()
    }

    /// Its memory at the last call of [`take_growth`](Self::take_growth).
    #[inline]
    pub(crate) fn charged(&self) -> usize {
        self.charged as usize
    }

    /// By how much its memory has grown since the last call.
    #[inline]
    pub(crate) fn take_growth(&mut self) -> i64 {
        let memory = capped(self.memory());
        i64::from(memory) - i64::from(std::mem::replace(&mut self.charged, memory))
    }
}

#[inline]
fn capped(bytes: usize) -> u32 {
    bytes.try_into().unwrap_or(u32::MAX)
}
