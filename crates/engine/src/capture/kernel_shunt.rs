//! One capture thread's use of the kernel's shunt.
//!
//! The groups share the thread's sockets, so a flow is listed in the kernel only once no group wants its packets. A
//! group says so by an offer from its splitter or from one of its bundled sensors, or by its selector. What the kernel
//! then drops is counted once in each group.
//!
//! Reports can be read at once, but frames wait in the socket's ring. So a report waits too, and takes its place among
//! the frames by the time of the last packet that it covers.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use smallvec::SmallVec;
use weir_io::ShuntTable;
use weir_packet::kernel_shunt::{FlowTuple, Offer, Report, Request, Scope};
use weir_packet::{Frame, Time};

use super::pipeline::{GroupId, Owner, Pipeline};
use super::shunt_duty::{Change, Duty};

/// The flows that one thread can have in the kernel. The table takes 13 MiB.
pub(crate) const TABLE_FLOWS: u32 = 1 << 16;
/// The most flows with offers, listed or not. Further offers are treated as if the table were full.
const MAX_OFFERED: usize = 4 * TABLE_FLOWS as usize;
/// Counts are collected this often, or at this much for each listed flow, which keeps it under 1% of a core.
const COUNT_INTERVAL: Duration = Duration::from_millis(100);
const COUNT_INTERVAL_PER_FLOW: Duration = Duration::from_micros(20);
/// How long a listing that has ended is remembered. A packet that was being dropped just then is reported late.
const LATE_REPORTS: Duration = Duration::from_secs(1);
/// A frame may be stamped this long before the filter sees it. A report goes ahead of frames that are this close.
const STAMP_LEAD: Duration = Duration::from_millis(1);
const END_OF_TIME: Time = Time::from_nanos(u64::MAX);

pub(crate) struct KernelShunt {
    table: ShuntTable,
    /// If the filter may rest while it drops little.
    duty: Option<Duty>,
    /// This thread's position, and the number of threads.
    thread: usize,
    threads: usize,
    /// The longest that the source keeps a frame unseen.
    delay: Duration,
    offered: HashMap<FlowTuple, Offers>,
    /// By the cookie that the table was given: who counts the listing's packets in each group.
    listings: HashMap<u32, Accounts>,
    next_listing: u32,
    ended_listings: VecDeque<(u32, Instant)>,
    next_count: Instant,
    /// Those just read from the table, and those that wait for their turn, in order.
    reports: Vec<Report>,
    waiting: VecDeque<Report>,
    /// What the kernel has dropped since [`take_dropped`](Self::take_dropped).
    dropped: Dropped,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Dropped {
    pub(super) packets: u64,
    pub(super) bytes: u64,
}

/// The offers that stand for one flow.
#[derive(Default)]
struct Offers {
    standing: SmallVec<[(Account, Offer); 1]>,
    is_listed: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Account {
    group: GroupId,
    owner: Owner,
}

/// Each with the cookie of its offer.
type Accounts = SmallVec<[(Account, u32); 2]>;

impl KernelShunt {
    pub(crate) fn new(table: ShuntTable, thread: usize, threads: usize, delay: Duration, may_rest: bool) -> Self {
        Self {
            table,
            duty: may_rest.then(Duty::default),
            thread,
            threads,
            delay,
            offered: HashMap::new(),
            listings: HashMap::new(),
            next_listing: 0,
            ended_listings: VecDeque::new(),
            next_count: Instant::now(),
            reports: Vec::new(),
            waiting: VecDeque::new(),
            dropped: Dropped::default(),
        }
    }

    /// Gives the pipelines the frames that were just read, and among them the reports whose turn has come.
    pub(super) fn handle_frames(&mut self, mut frames: &[Frame<'_>], pipelines: &mut [Pipeline]) {
        self.table.collect_ended(&mut self.reports);
        self.enqueue_reports();
        if let Some(duty) = &mut self.duty {
            duty.count(frames.len() as u64, 0);
        }
        while let [first, later @ ..] = frames {
            self.hand_out(first.time + STAMP_LEAD, pipelines);
            let turn = self.waiting.front().map(|report| report.last - STAMP_LEAD);
            let before_turn = turn.and_then(|turn| later.iter().position(|frame| frame.time >= turn));
            let (run, rest) = frames.split_at(before_turn.map_or(frames.len(), |count| 1 + count));
            for pipeline in &mut *pipelines {
                pipeline.handle_frames(run);
            }
            frames = rest;
        }
    }

    /// Hands out the reports that no frame can precede any longer, as the source has none at `now`.
    pub(super) fn handle_silence(&mut self, now: Time, pipelines: &mut [Pipeline]) {
        self.table.collect_ended(&mut self.reports);
        self.enqueue_reports();
        self.hand_out(now - self.delay, pipelines);
    }

    /// Acts on what the splitters and the bundled sensors ask for.
    pub(super) fn handle_requests(&mut self, pipelines: &mut [Pipeline]) {
        let (thread, threads) = (self.thread, self.threads);
        let is_ours = |flow: &FlowTuple| weir_io::capture_thread_of(&flow.key, threads) == thread;
        for index in 0..pipelines.len() {
            for (owner, request) in pipelines[index].kernel_requests(is_ours) {
                let account = Account { group: pipelines[index].id, owner };
                match request {
                    Request::Offer(offer) => self.offer(account, offer, pipelines),
                    Request::Withdraw(flow) => self.withdraw(account, &flow),
                    _ => {}
                }
            }
        }
    }

    /// Reads what the kernel has counted, if it is time to.
    pub(super) fn collect_counts(&mut self, pipelines: &mut [Pipeline], now: Instant) {
        if now < self.next_count {
            return;
        }
        self.next_count = now + COUNT_INTERVAL.max(COUNT_INTERVAL_PER_FLOW * self.table.flows() as u32);
        // The time of day has been set back.
        if self.waiting.back().is_some_and(|report| report.last > weir_io::now() + self.delay) {
            self.hand_out(END_OF_TIME, pipelines);
        }
        self.table.collect_counts(&mut self.reports);
        match self.duty.as_mut().and_then(Duty::decide) {
            Some(Change::Rest) => self.table.rest(&mut self.reports),
            Some(Change::Resume) => {
                self.table.resume();
                for (flow, offers) in self.offered.extract_if(|_, offers| !offers.is_listed) {
                    end_offers(&flow, &offers, &[], pipelines);
                }
            }
            None => {}
        }
        while let Some(&(listing, _)) = self.ended_listings.front().filter(|(_, at)| *at + LATE_REPORTS < now) {
            self.ended_listings.pop_front();
            self.listings.remove(&listing);
        }
    }

    /// Takes every flow back, as before a change to the groups or their sensors. Owners then offer their flows again.
    pub(super) fn withdraw_all(&mut self, pipelines: &mut [Pipeline]) {
        self.handle_requests(pipelines);
        self.table.withdraw_all(&mut self.reports);
        self.enqueue_reports();
        self.hand_out(END_OF_TIME, pipelines);
        for (flow, offers) in self.offered.drain() {
            end_offers(&flow, &offers, &[], pipelines);
        }
    }

    pub(super) fn take_dropped(&mut self) -> Dropped {
        std::mem::take(&mut self.dropped)
    }

    fn offer(&mut self, account: Account, offer: Offer, pipelines: &mut [Pipeline]) {
        if self.offered.len() >= MAX_OFFERED {
            return count_full(pipelines);
        }
        let offers = self.offered.entry(offer.flow).or_default();
        offers.standing.retain(|(other, _)| *other != account);
        offers.standing.push((account, offer));
        if offers.is_listed || self.table.is_resting() {
            return;
        }
        let (mut listed, mut accounts) = (offer, Accounts::new());
        listed.cookie = self.next_listing;
        for pipeline in pipelines.iter_mut().filter(|pipeline| pipeline.is_open()) {
            let own = offers.standing.iter().filter(|(account, _)| account.group == pipeline.id);
            // A splitter that shunts the flow would not have passed its packets to a sensor.
            if let Some((account, offer)) = own.min_by_key(|(account, _)| account.owner != Owner::Splitter) {
                listed.seen = listed.seen.min(offer.seen);
                listed.scope = if offer.scope == Scope::All { listed.scope } else { offer.scope };
                listed.window_scales = listed.window_scales.or(offer.window_scales);
                accounts.push((*account, offer.cookie));
            } else if pipeline.excludes(&offer.flow) {
                accounts.push((Account { group: pipeline.id, owner: Owner::Selector }, 0));
            } else {
                return;
            }
        }
        offers.is_listed = self.table.offer(&listed);
        if offers.is_listed {
            self.listings.insert(listed.cookie, accounts);
            self.next_listing = self.next_listing.wrapping_add(1);
        } else {
            count_full(pipelines);
        }
    }

    fn withdraw(&mut self, account: Account, flow: &FlowTuple) {
        let Some(offers) = self.offered.get_mut(flow) else { return };
        let before = offers.standing.len();
        offers.standing.retain(|(other, _)| *other != account);
        if offers.is_listed && offers.standing.len() < before {
            self.reports.extend(self.table.withdraw(flow));
        } else if offers.standing.is_empty() && !offers.is_listed {
            self.offered.remove(flow);
        }
    }

    fn enqueue_reports(&mut self) {
        self.reports.sort_by_key(|report| report.last);
        for report in self.reports.drain(..) {
            self.waiting.insert(self.waiting.partition_point(|other| other.last <= report.last), report);
        }
    }

    /// Delivers the waiting reports whose last packet came by `limit`.
    fn hand_out(&mut self, limit: Time, pipelines: &mut [Pipeline]) {
        let count = self.waiting.partition_point(|report| report.last <= limit);
        for report in self.waiting.drain(..count) {
            self.dropped.packets += report.packets();
            if let Some(duty) = &mut self.duty {
                duty.count(0, report.packets());
            }
            self.dropped.bytes += report.bytes();
            let accounts = self.listings.get(&report.cookie).map_or(&[][..], |accounts| accounts);
            let ended = report.ended.then(|| self.offered.remove(&report.flow)).flatten().unwrap_or_default();
            for &(account, cookie) in accounts {
                let mut own = report;
                own.cookie = cookie;
                // An owner that has withdrawn its offer may have made another already.
                own.ended = ended.standing.iter().any(|(other, offer)| (*other, offer.cookie) == (account, cookie));
                deliver(account, &own, pipelines);
            }
            end_offers(&report.flow, &ended, accounts, pipelines);
            if report.ended {
                self.ended_listings.push_back((report.cookie, Instant::now()));
            }
        }
    }
}

/// Tells the owners of `offers` that they have lapsed, but for those in `told`.
fn end_offers(flow: &FlowTuple, offers: &Offers, told: &[(Account, u32)], pipelines: &mut [Pipeline]) {
    for (account, offer) in offers.standing.iter().filter(|(account, offer)| !told.contains(&(*account, offer.cookie)))
    {
        let mut report = Report::default();
        report.flow = *flow;
        report.cookie = offer.cookie;
        report.ended = true;
        deliver(*account, &report, pipelines);
    }
}

fn deliver(account: Account, report: &Report, pipelines: &mut [Pipeline]) {
    if let Some(pipeline) = pipelines.iter_mut().find(|pipeline| pipeline.id == account.group) {
        pipeline.handle_kernel_report(account.owner, report);
    }
}

fn count_full(pipelines: &mut [Pipeline]) {
    for pipeline in pipelines {
        pipeline.count_kernel_table_full();
    }
}
