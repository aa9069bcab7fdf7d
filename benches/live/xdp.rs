//! Forwarding with AF_XDP at both ends, against packet sockets and against a bare AF_XDP loop.

use std::path::Path;
use std::time::Duration;

use weir_io::Stop;
use weir_kernel::xdp::{self, Link, Transmitter};
use weir_tests::hosts::Pace;

use crate::bed::{Bed, Run};
use crate::{median, mpps};

const ROUNDS: usize = 5;
const MTU: u32 = 1500;
const STEADY: Pace = Pace::PacketsPerSecond(400e3);
/// The splitter's own buffer, batch and pause.
const BUFFER: u64 = 64 << 20;
const BATCH: usize = 256;
const PAUSE: Duration = Duration::from_millis(4);

/// `other` is the program that forwards through packet sockets: this build, or an older one.
pub(crate) fn compare(capture: &Path, other: &Path) {
    let bed = Bed::new(capture, MTU);
    let rate = |Run { summary, cpu, .. }| mpps(summary.count("packets_out") + summary.count("filtered"), cpu);
    let round = |_| {
        let bare = bed.bare(STEADY, bare_loop);
        let packet_sockets = rate(bed.split_with(other, "--to iface:to", STEADY));
        let run = bed.split("--to xdp:to --set capture.backend=af-xdp", STEADY);
        let (dropped, xdp) = (run.summary.count("dropped"), rate(run));
        println!(
            "bare AF_XDP loop {bare:.2}, packet sockets {packet_sockets:.2}, AF_XDP {xdp:.2} Mpps per core; \
             {dropped} dropped"
        );
        (xdp / packet_sockets, xdp / bare)
    };
    let (gains, shares): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
    let (gain, share) = (median(gains), 100.0 * median(shares));
    println!("AF_XDP: {gain:.2} times {} with packet sockets, {share:.0}% of the bare loop", other.display());
}

/// The least that forwarding can cost: each frame is copied from one socket's memory to the other's, unread.
fn bare_loop(stop: &Stop, ready: &dyn Fn()) -> u64 {
    let link = |name| Link::new(nix::net::if_::if_nametoindex(name).unwrap(), MTU, 1);
    let mut receiver = xdp::receive(&link("tap"), BUFFER, 1, &[]).unwrap().remove(0);
    let mut transmitter = Transmitter::open(&link("to")).unwrap();
    let mut sent = 0;
    ready();
    loop {
        if receiver.refresh() == 0 {
            if stop.is_requested() {
                return sent;
            }
            std::thread::sleep(PAUSE);
        }
        let mut frames = Vec::with_capacity(BATCH);
        receiver.lend(BATCH, &mut frames);
        sent += frames.iter().filter(|frame| transmitter.push(&[frame.data])).count() as u64;
        while transmitter.kick().unwrap().taken != transmitter.position() {}
    }
}
