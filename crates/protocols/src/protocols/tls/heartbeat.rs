//! Heartbeats (RFC 6520), and the requests for more than they carry that Heartbleed makes.

use crate::parser::prelude::*;

/// A message's type and length, and the least padding.
const OVERHEAD: usize = 3 + 16;

/// The request that awaits its answer: who sent it, and the length of its record.
#[derive(Default)]
pub(super) struct Heartbeats(Option<(Direction, usize)>);

impl Heartbeats {
    /// Takes a record of `length` bytes. `start` is its first three, unless it is encrypted.
    pub(super) fn record(
        &mut self,
        transaction: &mut Transaction,
        direction: Direction,
        length: usize,
        start: Option<[u8; 3]>,
    ) {
        match (start, self.0.take()) {
            (Some([kind, high, low]), _) => {
                let claimed = usize::from(u16::from_be_bytes([high, low]));
                if kind == 1 && claimed + 3 > length {
                    transaction.event(direction, "tls.overflow_heartbeat_message");
                } else {
                    transaction.event_if(
                        !matches!(kind, 1 | 2) || kind == 1 && claimed + OVERHEAD > length,
                        direction,
                        "tls.invalid_heartbeat_message",
                    );
                }
            }
            (None, Some((asker, asked))) if asker != direction => {
                transaction.event_if(length > asked, direction, "tls.dataleak_heartbeat_mismatch")
            }
            (None, earlier) => {
                transaction.event_if(earlier.is_some(), direction, "tls.invalid_heartbeat_message");
                self.0 = Some((direction, length));
            }
        }
    }
}
