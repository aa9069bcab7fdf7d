//! Charging flows for their memory as a job makes them grow.
//!
//! The tracker evicts flows between bursts, but one burst of compressed bodies can inflate a hundredfold. So a worker
//! checks the account as it goes, and past `flow.memory` has its job's flows trimmed: first those with no more
//! packets in the job, and of these the longest idle. That leaves a fresh flow as long as possible to show what it carries.

use std::cmp::Reverse;

use crate::dispatch::{MemoryAccount, Spared, Step};
use crate::flow::Flow;

/// Growth is added to the shared account in steps of this much, so that workers seldom contend for it.
const BATCH: i64 = 32 << 10;
/// A flow that holds less is not worth trimming. With a higher mark, a burst of one-packet flows just under it
/// could take a good part of a small `flow.memory`.
const WORTH_TRIMMING: usize = 6 << 10;
/// One sorting of the candidates picks this fraction of them.
const VICTIM_SHARE: usize = 8;

/// One job's use of the account. What is left over is charged when it is dropped. Flows go by their index in the job.
pub(crate) struct Meter<'a> {
    account: &'a MemoryAccount,
    steps: &'a [Step],
    uncharged: i64,
    /// The flows that have grown and are worth trimming. One may be here many times.
    candidates: Vec<u32>,
    /// Those that are to be trimmed next, the first last.
    victims: Vec<u32>,
    /// The place of each flow's last step, once a flow has had to be trimmed.
    last_steps: Vec<usize>,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(account: &'a MemoryAccount, steps: &'a [Step]) -> Self {
        Meter { account, steps, uncharged: 0, candidates: Vec::new(), victims: Vec::new(), last_steps: Vec::new() }
    }

    /// Charges the flow at `index` for its growth, and answers whether flows must now be trimmed.
    #[inline]
    pub(crate) fn charge(&mut self, index: u32, flow: &mut Flow) -> bool {
        let growth = flow.take_growth();
        if growth == 0 {
            return false;
        }
        self.uncharged += growth;
        if growth > 0 && flow.charged() >= WORTH_TRIMMING && self.candidates.last() != Some(&index) {
            self.candidates.push(index);
        }
        self.uncharged.abs() >= BATCH && self.is_over()
    }

    /// The next flow to trim after the step `at`, while memory is short.
    #[cold]
    pub(crate) fn next_to_trim<'f>(&mut self, at: usize, flow_at: impl Fn(u32) -> &'f Flow) -> Option<u32> {
        if !self.is_over() {
            return None;
        }
        self.victims.retain(|&index| flow_at(index).charged() >= WORTH_TRIMMING);
        if self.victims.is_empty() {
            self.choose_victims(at, flow_at);
        }
        self.victims.pop()
    }

    fn choose_victims<'f>(&mut self, at: usize, flow_at: impl Fn(u32) -> &'f Flow) {
        let memory = |index: u32| flow_at(index).charged() as u64;
        self.find_last_steps();
        self.candidates.retain(|&index| memory(index) >= WORTH_TRIMMING as u64);
        self.candidates.sort_by_cached_key(|&index| {
            let has_more_steps = self.last_steps[index as usize] > at;
            Reverse((has_more_steps, flow_at(index).state.latest, index))
        });
        self.candidates.dedup();

        let Spared { mut of_small_flows, of_any } = self.account.spared();
        let small = of_small_flows / 2;
        let (kept, mut others): (Vec<u32>, Vec<u32>) = self.candidates.iter().partition(|&&index| {
            let fits = memory(index) <= small.min(of_small_flows);
            of_small_flows -= if fits { memory(index) } else { 0 };
            fits
        });
        if others.iter().map(|&index| memory(index)).sum::<u64>() > of_any {
            self.victims = others.split_off(others.len() - others.len().div_ceil(VICTIM_SHARE));
            self.candidates = [kept, others].concat();
        }
    }

    /// Credits a flow that has been trimmed.
    pub(crate) fn credit(&mut self, flow: &mut Flow) {
        self.uncharged += flow.take_growth();
    }

    fn find_last_steps(&mut self) {
        if self.last_steps.is_empty() {
            // Every flow of a job has a step.
            self.last_steps.resize(self.steps.len(), 0);
            for (at, step) in self.steps.iter().enumerate().filter(|(_, step)| step.flow != Step::NO_FLOW) {
                self.last_steps[step.flow as usize] = at;
            }
        }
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
