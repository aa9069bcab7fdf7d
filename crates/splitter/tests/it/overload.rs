use std::collections::HashMap;

use weir_splitter::{Dropped, Pressure};

use crate::rig::{MS, Rig, Sent, path};

/// Offers 1,000 packets every 100 ms, in flows of the given lengths, to a sensor that can take `capacity` of them.
struct Link {
    rig: Rig,
    lengths: &'static [u8],
    /// Ten flows at a time: each one's number and packets sent.
    flows: [(u32, u8); 10],
    started: u32,
}

impl Link {
    fn new(lengths: &'static [u8]) -> Link {
        Link { rig: Rig::plain(1), lengths, flows: std::array::from_fn(|n| (n as u32, 0)), started: 10 }
    }

    /// Returns what was sent in the last half of `periods`, and how much of that the sensor had no room for.
    fn run(&mut self, periods: usize, capacity: usize) -> (Vec<Sent>, usize) {
        let (mut all, mut lost) = (Vec::new(), 0);
        for period in 0..periods {
            let frames: Vec<_> = (0..1000).map(|n| self.next(n % 10)).collect();
            let sent = self.rig.send(&frames).wait(99 * MS).take();
            let excess = sent.len().saturating_sub(capacity);
            self.rig.splitter.report_pressure(
                0,
                Pressure { behind: excess > 0, busy: false, lost: excess as f64 / sent.len() as f64 },
            );
            if period >= periods / 2 {
                all.extend(sent);
                lost += excess;
            }
        }
        (all, lost)
    }

    fn next(&mut self, lane: usize) -> Vec<u8> {
        let (flow, sent) = &mut self.flows[lane];
        if *sent == self.lengths[*flow as usize % self.lengths.len()] {
            (*flow, *sent) = (self.started, 0);
            self.started += 1;
        }
        *sent += 1;
        path(*flow, 9000).udp(&[*sent; 1000])
    }
}

/// The numbers of the packets that came of each flow, checked to have no hole.
fn whole_runs(sent: &[Sent]) -> Vec<Vec<u8>> {
    let mut flows: HashMap<_, Vec<u8>> = HashMap::new();
    sent.iter().for_each(|sent| flows.entry(sent.packet().flow_key().0).or_default().push(sent.packet().payload()[0]));
    assert!(flows.values().all(|numbers| numbers.windows(2).all(|pair| pair[1] == pair[0] + 1)));
    flows.into_values().collect()
}

#[test]
fn the_tails_of_the_largest_flows_go_first() {
    let mut link = Link::new(&[5, 10, 250, 5, 20]);
    let (sent, lost) = link.run(60, 500);
    whole_runs(&sent);
    assert!(sent.len() > 30 * 400 && lost < 30 * 10, "{} {lost}", sent.len());
    let counters = link.rig.counters();
    assert!(counters.dropped.get(Dropped::ShedTail) > 0 && counters.sensors[0].shedding > 0.4);
    assert_eq!(counters.dropped.get(Dropped::ShedFlow), 0);
}

#[test]
fn then_whole_flows_go() {
    let mut link = Link::new(&[3]);
    let (sent, lost) = link.run(60, 500);
    assert!(whole_runs(&sent).iter().all(|numbers| numbers.len() == 3));
    assert!(sent.len() > 30 * 400 && lost < 30 * 10, "{} {lost}", sent.len());
}

#[test]
fn an_overstated_loss_and_its_late_echo_refuse_no_flow() {
    let mut link = Link::new(&[3, 20]);
    for lost in [0.9, 0.1] {
        link.run(15, 1000);
        link.rig.splitter.report_pressure(0, Pressure { behind: true, busy: false, lost });
    }
    link.run(15, 1000);
    let dropped = link.rig.counters().dropped;
    assert!(dropped.get(Dropped::ShedTail) > 10_000 && dropped.get(Dropped::ShedFlow) == 0);
}

#[test]
fn a_backlog_of_unknown_size_cuts_every_tail_and_refuses_no_flow() {
    let mut link = Link::new(&[3, 20]);
    for _ in 0..40 {
        link.run(1, 1000);
        link.rig.splitter.report_pressure(0, Pressure { busy: true, ..Pressure::default() });
    }
    let counters = link.rig.counters();
    assert!(counters.sensors[0].shedding > 0.5 && counters.dropped.get(Dropped::ShedFlow) == 0);
}

#[test]
fn shedding_ends_by_itself() {
    let mut link = Link::new(&[5, 250]);
    link.run(10, 300);
    link.run(350, 1000);
    assert_eq!(link.run(20, 1000).0.len(), 10 * 1000);
    assert_eq!(link.rig.counters().sensors[0].shedding, 0.0);
}

#[test]
fn pressure_on_one_sensor_costs_the_others_nothing() {
    let mut rig = Rig::plain(2);
    for period in 0..10 {
        let frames: Vec<_> = (0..200).map(|n| path(period * 200 + n, 9000).udp(b"x")).collect();
        rig.send(&frames).flush();
        rig.splitter.report_pressure(0, Pressure { behind: true, busy: false, lost: 0.5 });
        rig.splitter.report_pressure(1, Pressure::default());
    }
    let [pressed, calm] = rig.counters().sensors[..] else { panic!("two sensors") };
    assert!(pressed.packets < pressed.flows / 2 && calm.packets == calm.flows);
}
