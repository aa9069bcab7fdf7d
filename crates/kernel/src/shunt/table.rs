//! This process's side of the shunt: it lists flows, and collects what the filter has counted.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use aya::maps::{Map, MapData, RingBuf};
use aya_obj::generated::bpf_map_type::BPF_MAP_TYPE_RINGBUF;
use hashbrown::HashMap;
use libc::sock_filter;
use weir_packet::kernel_shunt::{FlowTuple, Offer, Report, Scope};
use weir_packet::tunnels::{GENEVE_PORT, GTP_PORT, TEREDO_PORT, VXLAN_PORT};
use weir_packet::{LinkType, Side, Time, protocol};

use super::filter::{self, Maps};
use super::layout::{self, Bucket, ENDED, ENDED_BY_PLAIN_TEXT, Entry, Sender, Switch, UNCHECKED, UNHEARD, WAYS};
use crate::clock::Clocks;
use crate::ebpf::map::{self, SharedArray};
use crate::ebpf::program::Program;

/// Nanoseconds for which an entry is left alone after its flow: another processor may be counting a packet in it.
const COOLING: u64 = 20_000_000;
/// The bytes of one record in the ring of endings.
const ENDING_SIZE: u32 = 16;
/// A ring takes whole pages, on any system.
const MIN_RING_SIZE: u32 = 64 << 10;
/// Any datagram on these ports may hold a packet of another flow.
const TUNNEL_PORTS: [u16; 4] = [VXLAN_PORT, GENEVE_PORT, GTP_PORT, TEREDO_PORT];

/// The flows that one capture thread's sockets drop in the kernel.
///
/// Only [`new`](Self::new) and [`filter`](Self::filter) make system calls or need `CAP_BPF`.
pub struct ShuntTable {
    switch: SharedArray<Switch>,
    buckets: SharedArray<Bucket>,
    entries: SharedArray<Entry>,
    endings: RingBuf<MapData>,
    endings_fd: OwnedFd,
    bucket_mask: u32,
    secret: u64,
    /// By the index of its entry, each flow that is listed or is cooling.
    occupants: HashMap<u32, Occupant>,
    /// The entries that are cooling, and until when.
    cooling: VecDeque<(u32, u64)>,
    clocks: Clocks,
}

/// A socket filter that works on one [`ShuntTable`].
pub struct ShuntFilter(Program);

impl ShuntFilter {
    /// Makes this a packet socket's filter, in place of the one that it has. It needs no privilege.
    pub fn attach(&self, socket: impl AsFd) -> io::Result<()> {
        self.0.attach_to_socket(socket)
    }
}

struct Occupant {
    flow: FlowTuple,
    cookie: u32,
    is_listed: bool,
    /// When the newest packet came that has been reported.
    last: Time,
}

impl ShuntTable {
    /// Makes a table with room for about `flows`, at 200 bytes each. It needs Linux 5.8.
    pub fn new(flows: u32) -> io::Result<Self> {
        let flows = flows.clamp(WAYS, 1 << 24).next_power_of_two();
        let ring_size = (flows * ENDING_SIZE).max(MIN_RING_SIZE);
        let ring = map::create("weir_endings", BPF_MAP_TYPE_RINGBUF, 0, ring_size, 0)?;
        Ok(Self {
            switch: SharedArray::new("weir_switch", 1)?,
            buckets: SharedArray::new("weir_buckets", flows / WAYS)?,
            entries: SharedArray::new("weir_flows", flows)?,
            endings_fd: ring.fd().as_fd().try_clone_to_owned()?,
            endings: Map::RingBuf(ring).try_into().map_err(map::system_error)?,
            bucket_mask: flows / WAYS - 1,
            secret: RandomState::new().hash_one(()),
            occupants: HashMap::new(),
            cooling: VecDeque::new(),
            clocks: Clocks::read(),
        })
    }

    /// Loads a filter for packet sockets that takes what `selection` takes, but for the packets of listed flows.
    /// `link` is Ethernet or raw IP.
    pub fn filter(&self, link: LinkType, selection: &[sock_filter]) -> io::Result<ShuntFilter> {
        let maps = Maps {
            switch: self.switch.as_fd(),
            buckets: self.buckets.as_fd(),
            entries: self.entries.as_fd(),
            endings: self.endings_fd.as_fd(),
            bucket_mask: self.bucket_mask,
            secret: self.secret,
        };
        filter::load(&maps, link, selection).map(ShuntFilter)
    }

    /// The number of listed flows.
    pub fn flows(&self) -> usize {
        self.occupants.len() - self.cooling.len()
    }

    /// Lists a flow, and says whether there was room. The same addresses and ports are listed on one VLAN at most.
    pub fn offer(&mut self, offer: &Offer) -> bool {
        let key = &offer.flow.key;
        if self.is_resting()
            || key.protocol == protocol::UDP && key.ports.iter().any(|port| TUNNEL_PORTS.contains(port))
        {
            return false;
        }
        let (bucket_index, tag) = self.place(&offer.flow);
        let tags = &self.buckets.get(bucket_index).tags;
        let is_free = |way: &u32| !self.occupants.contains_key(&(bucket_index * WAYS + way));
        let Some(way) = (0..WAYS).find(is_free).filter(|_| tags.iter().all(|other| other.load(Relaxed) != tag)) else {
            return false;
        };
        let index = bucket_index * WAYS + way;
        let entry = self.entries.get(index);
        for (side, sender) in [Side::Low, Side::High].into_iter().zip(&entry.senders) {
            for (place, word) in sender.key.iter().zip(layout::key(&offer.flow, side)) {
                place.store(word, Relaxed);
            }
            sender.next_seq.store(offer.next_seq[side.index()], Relaxed);
            sender.bare_timestamp.store(0, Relaxed);
            sender.window_scale.store(offer.window_scales.map_or(0, |scales| scales[side.index()].into()), Relaxed);
            sender.check.store(if offer.window_scales.is_some() { UNHEARD } else { UNCHECKED }, Relaxed);
        }
        entry.only_ciphertext.store((offer.scope != Scope::All).into(), Relaxed);
        entry.confirmed.store(0, Relaxed);
        entry.seen.store(self.clocks.monotonic_of(offer.seen), Relaxed);
        entry.ended.store(0, Release);
        tags[way as usize].store(tag, Release);
        self.occupants
            .insert(index, Occupant { flow: offer.flow, cookie: offer.cookie, is_listed: true, last: Time::ZERO });
        true
    }

    /// Takes a flow off the list, and gives its last report if it was there.
    pub fn withdraw(&mut self, flow: &FlowTuple) -> Option<Report> {
        let (bucket_index, tag) = self.place(flow);
        let way = self.buckets.get(bucket_index).tags.iter().position(|other| other.load(Relaxed) == tag)?;
        let index = bucket_index * WAYS + way as u32;
        self.occupants.get(&index).filter(|occupant| occupant.flow == *flow)?;
        self.unlist(index)
    }

    /// Adds the last reports of the flows that the kernel has let go of. Call it after each read from the sockets, and
    /// before the frames are handled.
    pub fn collect_ended(&mut self, reports: &mut Vec<Report>) {
        self.clocks = Clocks::read();
        while let Some(index) = self.next_ending() {
            if self.entries.get(index).ended.load(Acquire) != 0 {
                reports.extend(self.unlist(index));
            }
        }
        while let Some(&(index, _)) = self.cooling.front().filter(|(_, until)| *until <= self.clocks.monotonic) {
            self.cooling.pop_front();
            let late = self.occupants.remove(&index).map(|mut it| it.take_counts(self.entries.get(index), self.clocks));
            reports.extend(late.filter(has_counts));
        }
    }

    /// Adds a report for each flow with packets dropped since its last.
    pub fn collect_counts(&mut self, reports: &mut Vec<Report>) {
        let mut unannounced = Vec::new();
        for (&index, occupant) in &mut self.occupants {
            let entry = self.entries.get(index);
            if occupant.is_listed && entry.ended.load(Acquire) != 0 {
                unannounced.push(index);
            } else if entry.senders.iter().any(|sender| sender.packets.load(Relaxed) != 0) {
                reports.push(occupant.take_counts(entry, self.clocks));
            }
        }
        reports.extend(unannounced.into_iter().filter_map(|index| self.unlist(index)));
    }

    /// Takes every flow off the list, and adds their last reports.
    pub fn withdraw_all(&mut self, reports: &mut Vec<Report>) {
        let indexes: Vec<u32> = self.occupants.keys().copied().collect();
        reports.extend(indexes.into_iter().filter_map(|index| self.unlist(index)));
        self.collect_counts(reports);
    }

    /// Withdraws every flow, and has the filter pass all packets without a look until it is [resumed](Self::resume).
    pub fn rest(&mut self, reports: &mut Vec<Report>) {
        self.withdraw_all(reports);
        self.switch.get(0).resting.store(1, SeqCst);
    }

    /// Whether it [rests](Self::rest), and so takes no offer.
    pub fn is_resting(&self) -> bool {
        self.switch.get(0).resting.load(Relaxed) != 0
    }

    /// Ends a rest.
    pub fn resume(&mut self) {
        self.switch.get(0).resting.store(0, SeqCst);
        // Any packet until now may have been one that ends a shunt, so no offer holds that was made before reading them all.
        self.clocks = Clocks::read();
        for bucket in 0..=self.bucket_mask {
            self.buckets.get(bucket).last_control.fetch_max(self.clocks.monotonic, Relaxed);
        }
    }

    /// A flow's bucket and tag.
    fn place(&self, flow: &FlowTuple) -> (u32, u32) {
        let hash = layout::hash(self.secret, flow);
        ((hash >> 32) as u32 & self.bucket_mask, hash as u32 | 1)
    }

    fn next_ending(&mut self) -> Option<u32> {
        self.endings.next()?.first_chunk().copied().map(u32::from_ne_bytes)
    }

    fn unlist(&mut self, index: u32) -> Option<Report> {
        let occupant = self.occupants.get_mut(&index).filter(|occupant| occupant.is_listed)?;
        occupant.is_listed = false;
        self.buckets.get(index / WAYS).tags[(index % WAYS) as usize].store(0, Release);
        let cause = self.entries.get(index).ended.swap(ENDED, Acquire);
        self.cooling.push_back((index, self.clocks.monotonic + COOLING));
        let mut report = occupant.take_counts(self.entries.get(index), self.clocks);
        report.ended = true;
        report.saw_plain_text = cause == ENDED_BY_PLAIN_TEXT && occupant.flow.key.protocol == protocol::TCP;
        Some(report)
    }
}

impl Occupant {
    fn take_counts(&mut self, entry: &Entry, clocks: Clocks) -> Report {
        let mut report = Report::default();
        report.flow = self.flow;
        report.cookie = self.cookie;
        for (dropped, sender) in report.sides.iter_mut().zip(&entry.senders) {
            // The filter counts the packet last, so the other fields are at least as new as this one.
            dropped.packets = sender.packets.swap(0, Acquire);
            if dropped.packets > 0 {
                dropped.bytes = sender.bytes.swap(0, Relaxed);
                dropped.next_seq = sender.next_seq.load(Relaxed);
                dropped.ack = sender.ack.load(Relaxed);
                dropped.window = window_of(sender, dropped.ack);
                dropped.bare_timestamp = sender.bare_timestamp.load(Relaxed);
            }
        }
        if has_counts(&report) {
            self.last = self.last.max(clocks.time_of_day(entry.last.load(Relaxed)));
        }
        report.last = self.last;
        report
    }
}

/// The window, counted from `ack`, that [`Dropped::window`](weir_packet::kernel_shunt::Dropped::window) describes.
fn window_of(sender: &Sender, ack: u32) -> u16 {
    if sender.check.load(Relaxed) == UNCHECKED {
        return sender.window.load(Relaxed);
    }
    let reach = sender.edge.load(Relaxed).wrapping_sub(ack).cast_signed().max(0).cast_unsigned();
    reach.div_ceil(1 << (sender.window_scale.load(Relaxed) & 15)).try_into().unwrap_or(u16::MAX)
}

fn has_counts(report: &Report) -> bool {
    report.packets() > 0
}
