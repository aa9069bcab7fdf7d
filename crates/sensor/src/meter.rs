//! Charging flows for their memory as a job makes them grow.
//!
//! The tracker evicts flows between bursts, but one burst of compressed bodies can inflate a hundredfold. So a worker
//! checks the account as it goes, and past `flow.memory` has its job's large flows trimmed, the longest idle first.
//! That leaves a fresh flow as long as possible to show what it carries.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use weir_packet::Time;

use crate::dispatch::MemoryAccount;
use crate::flow::Flow;

/// Growth is added to the shared account in steps of this much, so that workers seldom contend for it.
const BATCH: i64 = 32 << 10;
/// A flow that holds less is not worth trimming.
const LARGE: usize = 16 << 10;

/// One job's use of the account. What is left over is charged when it is dropped.
pub(crate) struct Meter<'a> {
    account: &'a MemoryAccount,
    uncharged: i64,
    /// What the job's flows have gained, less what trimming has freed.
    gained: u64,
    /// The job's large flows that have grown, by the time of their latest packet and their index.
    large: BinaryHeap<Reverse<(Time, u32)>>,
    /// The flow that was added to `large` last, if it is still there.
    newest: Option<u32>,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(account: &'a MemoryAccount) -> Self {
        Meter { account, uncharged: 0, gained: 0, large: BinaryHeap::new(), newest: None }
    }

    /// Charges the job's flow at `index` for its growth, and answers whether flows must now be trimmed.
    #[inline]
    pub(crate) fn charge(&mut self, index: u32, flow: &mut Flow) -> bool {
        let growth = flow.take_growth();
        if growth == 0 {
            return false;
        }
        self.uncharged += growth;
        self.gained += growth.max(0) as u64;
        if growth > 0 && flow.charged() >= LARGE && self.newest.replace(index) != Some(index) {
            self.large.push(Reverse((flow.state.latest, index)));
        }
        self.uncharged.abs() >= BATCH && self.is_over()
    }

    /// The index of the next flow to trim, while memory is short.
    pub(crate) fn next_to_trim<'f>(&mut self, flow_at: impl Fn(u32) -> &'f Flow) -> Option<u32> {
        if !self.is_over() {
            return None;
        }
        self.newest = None;
        loop {
            let Reverse((listed, index)) = self.large.pop()?;
            match flow_at(index) {
                flow if flow.charged() < LARGE => {}
                flow if flow.state.latest > listed => self.large.push(Reverse((flow.state.latest, index))),
                _ => return Some(index),
            }
        }
    }

    /// Credits a flow that has been trimmed.
    pub(crate) fn credit(&mut self, flow: &mut Flow) {
        let growth = flow.take_growth();
        self.uncharged += growth;
        self.gained = self.gained.saturating_add_signed(growth);
    }

    fn is_over(&mut self) -> bool {
        self.account.charge(std::mem::take(&mut self.uncharged));
        self.account.calls_for_trimming(self.gained)
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.account.charge(self.uncharged);
    }
}
