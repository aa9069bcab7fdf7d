//! How evenly two capture threads share a capture that is sent through one tunnel.

use std::collections::HashMap;
use std::path::Path;

use weir_io::CaptureConfig;
use weir_packet::build::{self, Wrap};
use weir_tests::hosts::{Listener, Pace, host, replay};
use weir_tests::traffic;

/// The longest frame that fits in a tunnel's packet.
const LONGEST: usize = 65_000;

pub(crate) fn spread(capture: &Path) {
    let mut records = traffic::read(capture);
    records.retain(|(_, frame)| frame.len() <= LONGEST);
    for wrap in [Wrap::GreEthernet, Wrap::Erspan2, Wrap::Vxlan] {
        let (sender, receiver) = (host(), host());
        sender.connect("out", &receiver, "tap", 65_535).unwrap();
        let tunnelled: Vec<_> = records.iter().map(|(time, frame)| (*time, wrap.apply(frame))).collect();
        let threads = Listener::open(&receiver, &["tap"], &CaptureConfig::default(), None, 2);
        replay(&sender, "out", &tunnelled, Pace::PacketsPerSecond(50e3));

        // For each flow, a bit for each thread that got some of it.
        let mut threads_of = HashMap::<_, u8>::new();
        let mut shares = Vec::new();
        for (thread, share) in threads.into_iter().map(Listener::finish).enumerate() {
            shares.push(100.0 * share.len() as f64 / records.len() as f64);
            for packet in share.iter().map(|(_, frame)| build::decode(frame)) {
                let key = packet.quoted().unwrap_or(packet).flow_key().0;
                *threads_of.entry(key).or_default() |= 1 << thread;
            }
        }
        let mut split = 0;
        for (key, _) in threads_of.iter().filter(|(_, threads)| threads.count_ones() > 1) {
            println!("split: {key:?}");
            split += 1;
        }
        println!(
            "{wrap:?}: {:.1}% and {:.1}% of frames; {split} of {} flows split",
            shares[0],
            shares[1],
            threads_of.len()
        );
    }
}
