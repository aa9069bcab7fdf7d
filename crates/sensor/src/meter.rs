//! Charging flows for their memory as a job makes them grow.
//!
//! The tracker evicts flows between bursts, but one burst of compressed bodies can inflate a hundredfold. So a worker
//! checks the account as it goes, and past `flow.memory` has its job's large flows trimmed, those that grew first going
//! first. That leaves a fresh flow as long as possible to show what it carries.

use std::collections::VecDeque;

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
    /// The job's large flows by their index, in the order in which they grew. One may be here many times.
    large: VecDeque<u32>,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(account: &'a MemoryAccount) -> Self {
        Meter { account, uncharged: 0, large: VecDeque::new() }
    }

    /// Charges the job's flow at `index` for its growth, and answers whether memory is now past the limit.
    #[inline]
    pub(crate) fn charge(&mut self, index: u32, flow: &mut Flow) -> bool {
        let growth = flow.take_growth();
        self.uncharged += growth;
        if growth > 0 && flow.charged() >= LARGE && self.large.back() != Some(&index) {
            self.large.push_back(index);
        }
        self.uncharged.abs() >= BATCH && self.is_over()
    }

    /// The next flow to trim, while memory is past the limit.
    pub(crate) fn next_to_trim(&mut self, memory_of: impl Fn(u32) -> usize) -> Option<u32> {
        if !self.is_over() {
            return None;
        }
        std::iter::from_fn(|| self.large.pop_front()).find(|&index| memory_of(index) >= LARGE)
    }

    /// Credits a flow that has been trimmed.
    pub(crate) fn credit(&mut self, flow: &mut Flow) {
        self.uncharged += flow.take_growth();
    }

    fn is_over(&mut self) -> bool {
        self.account.charge(std::mem::take(&mut self.uncharged));
        self.account.is_over()
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.account.charge(self.uncharged);
    }
}
