//! From settings and a sample to problems and their remedies.

use weir_io::net::LinkCounters;

use super::sample::Sample;
use super::settings::Settings;
use crate::text::{count, percent};

/// Percentages above which a sample shows a fault. Some flows always straddle a sample's start or end, and some
/// duplicate acknowledgments are identical.
const ONE_SIDED_PERCENT: u64 = 20;
const DUPLICATE_PERCENT: u64 = 5;
const BAD_CHECKSUM_PERCENT: u64 = 1;
/// A longer ring than this gains little, and no longer fits the cache.
const AMPLE_RING: u32 = 4096;
/// Below this delay a busy link costs over 50,000 interrupts a second on each queue.
const LEAST_COALESCING_MICROS: u32 = 20;

pub(super) struct Problem {
    pub(super) what: String,
    pub(super) why: &'static str,
    pub(super) commands: Vec<String>,
}

#[derive(Default)]
struct Problems(Vec<Problem>);

impl Problems {
    fn add(&mut self, what: String, why: &'static str, commands: impl IntoIterator<Item = String>) {
        self.0.push(Problem { what, why, commands: commands.into_iter().collect() });
    }
}

/// `before` holds the counters from before the sample.
pub(super) fn on_settings(settings: &Settings, before: &LinkCounters) -> Vec<Problem> {
    let (name, mut problems) = (&quoted(&settings.name), Problems::default());
    if !settings.is_enabled {
        problems.add(
            format!("{name} is switched off."),
            "Nothing can be captured.",
            [format!("ip link set {name} up")],
        );
    } else if !settings.has_link {
        problems.add(format!("{name} has no carrier."), "Check the cable, and the tap or mirror port.", []);
    }
    for (offload, _) in [("gro", settings.offloads.gro), ("lro", settings.offloads.lro)].iter().filter(|(_, on)| *on) {
        problems.add(
            format!("{} is on for {name}.", offload.to_uppercase()),
            "TCP segments are merged before capture, so sensors see sizes, flags and checksums that were never sent.",
            [format!("ethtool -K {name} {offload} off")],
        );
    }
    if let Some(ring) = settings.ring.filter(|ring| ring.current < ring.max.min(AMPLE_RING)) {
        problems.add(
            format!("The receive ring of {name} holds only {} frames.", ring.current),
            "A burst overflows it before the kernel can react.",
            [format!("ethtool -G {name} rx {}", ring.max.min(AMPLE_RING))],
        );
    }
    if settings.coalescing.is_some_and(|delay| !delay.adaptive && delay.micros < LEAST_COALESCING_MICROS) {
        problems.add(
            format!("{name} interrupts for almost every frame."),
            "A passive sensor gains nothing from low latency, and loses the CPU that interrupts take.",
            [format!("ethtool -C {name} rx-usecs 100")],
        );
    }
    if let Some(queues) = settings.queues.filter(|queues| queues.count > 1 && queues.symmetric != Some(true)) {
        let key = ["6d", "5a"].into_iter().cycle().take(queues.key_len).collect::<Vec<_>>().join(":");
        let rekey = (queues.key_len > 0).then(|| format!("ethtool -X {name} hkey {key}"));
        problems.add(
            format!("RSS on {name} is not known to be symmetric over its {} queues.", queues.count),
            "The two directions of a flow take different queues, so an ACK can overtake its data.",
            [rekey.unwrap_or_else(|| format!("ethtool -L {name} combined 1"))],
        );
    }
    let lost = |now: u64, before: u64| {
        format!("{} frames, {} of them just now", count(now), count(now.saturating_sub(before)))
    };
    let LinkCounters { missed, errors, .. } = settings.counters;
    if missed > 0 {
        problems.add(
            format!("{name} has missed {}.", lost(missed, before.missed)),
            "The card ran out of buffers. Enlarge its ring, and keep sensors off the cores that take its interrupts.",
            settings
                .ring
                .filter(|ring| ring.current < ring.max)
                .map(|ring| format!("ethtool -G {name} rx {}", ring.max)),
        );
    }
    if errors > 0 {
        problems.add(
            format!("{name} has refused as damaged or too long {}.", lost(errors, before.errors)),
            "Its MTU must allow the link's longest frames with their tags. If it does, check the cable and optics.",
            (settings.mtu < 9000).then(|| format!("ip link set {name} mtu 9000")),
        );
    }
    problems.0
}

/// For an interface that received nothing during a sample in which others did.
pub(super) fn on_silence(settings: &Settings) -> Problem {
    Problem {
        what: format!("Nothing arrived on {}.", quoted(&settings.name)),
        why: "If it carries one direction of a tap, sensors miss that direction. Check its cable and its port on the tap.",
        commands: Vec::new(),
    }
}

pub(super) fn on_traffic(sample: &Sample, interfaces: &[String]) -> Vec<Problem> {
    let names: Vec<_> = interfaces.iter().map(|name| quoted(name)).collect();
    let (inputs, mut problems) = (format!("-i {}", names.join(" -i ")), Problems::default());
    let above = |part: u64, whole: u64, limit| (100 * part > limit * whole).then(|| percent(part, whole));
    let offloads_off = |which: &'static str| names.iter().map(move |name| format!("ethtool -K {name} {which}"));
    if sample.packets == 0 {
        problems.add(
            "No traffic arrived.".into(),
            "Check that the tap or mirror session is active, or sample longer.",
            [],
        );
    }
    let (one_sided, flows) = sample.one_sided();
    if let Some(share) = above(one_sided, flows, ONE_SIDED_PERCENT) {
        problems.add(
            format!("The tap is one-sided: {share} of flows were seen in one direction only."),
            "Sensors need both. Mirror both directions, or if the other arrives on a second interface, give that too.",
            [format!("weir doctor {} OTHER", names.join(" ")), format!("weir split {inputs} -i OTHER ...")],
        );
    }
    if let Some(share) = above(sample.duplicates, sample.packets, DUPLICATE_PERCENT) {
        let (place, why) = if 2 * sample.duplicates_across_vlans > sample.duplicates {
            let why = "A trunk shows a routed packet before and after its router, so sensors inspect it twice. Weir can \
                       keep one copy, and give both directions one VLAN tag. Mirroring only what the port receives \
                       would leave each direction on its own VLAN, where Suricata sees two halves of a flow.";
            (" on a second VLAN", why)
        } else {
            (
                "",
                "The mirror copies them on the way in and on the way out. Mirror one of the two, or have Weir filter them.",
            )
        };
        problems.add(
            format!("{share} of packets are duplicates{place}."),
            why,
            [format!("weir split {inputs} --set filter.dedup=true ...")],
        );
    }
    if sample.source.offloaded_checksums {
        problems.add(
            "Offloading left checksums unfinished.".into(),
            "Weir finishes them, at some cost. Turn it off wherever the packets are sent or merged.",
            offloads_off("tx off gro off"),
        );
    }
    if let Some(share) = above(sample.bad_checksums, sample.packets, BAD_CHECKSUM_PERCENT) {
        problems.add(
            format!("{share} of packets have bad checksums."),
            "A sensor that verifies checksums ignores them. A mirror inside a virtual host often copies them unfinished.",
            [format!("weir sense {inputs} --set checksums=ignore ...")],
        );
    }
    if sample.above_mtu > 0 {
        problems.add(
            format!("{} frames were longer than the MTU.", count(sample.above_mtu)),
            "Offloading made them, here or at the far end of a virtual link, and a sensor may cut them short.",
            offloads_off("gro off lro off tso off gso off"),
        );
    }
    problems.0
}

/// An interface's name as a shell must be given it.
fn quoted(name: &str) -> String {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || "._-@".contains(c));
    if is_plain { name.into() } else { format!("'{}'", name.replace('\'', r"'\''")) }
}

#[cfg(test)]
mod tests {
    use weir_io::net::{Coalescing, ReceiveQueues, RingSize};
    use weir_packet::build::Conversation;
    use weir_packet::{Frame, Time};

    use super::*;

    fn commands(problems: Vec<Problem>) -> Vec<String> {
        problems.into_iter().flat_map(|problem| problem.commands).collect()
    }

    #[test]
    fn an_untuned_card_gets_a_command_for_each_setting() {
        let card = |current, micros, symmetric| Settings {
            name: "eth1".into(),
            is_enabled: true,
            has_link: true,
            ring: Some(RingSize { current, max: 8192 }),
            coalescing: Some(Coalescing { micros, frames: 0, adaptive: false }),
            queues: Some(ReceiveQueues { count: 8, symmetric: Some(symmetric), key_len: 4 }),
            ..Settings::default()
        };
        let expected = ["ethtool -G eth1 rx 4096", "ethtool -C eth1 rx-usecs 100", "ethtool -X eth1 hkey 6d:5a:6d:5a"];
        assert_eq!(commands(on_settings(&card(512, 1, false), &LinkCounters::default())), expected);
        assert!(on_settings(&card(4096, 100, true), &LinkCounters::default()).is_empty());
    }

    #[test]
    fn duplicates_and_bad_checksums_are_named() {
        let frames = Conversation::new("10.128.0.1:4000", "198.18.0.1:80").open().request(b"hello").close().take();
        let advise = |frames: Vec<Vec<u8>>| {
            let mut sample = Sample::default();
            for frame in &frames {
                sample.add(Frame::ethernet(frame, Time::ZERO), 1500);
            }
            commands(on_traffic(&sample, &["a;b".into()]))
        };
        let mut damaged = frames.clone();
        damaged[3][54] ^= 1;
        assert!(advise(frames.clone()).is_empty());
        assert_eq!(advise([frames.clone(), frames].concat()), ["weir split -i 'a;b' --set filter.dedup=true ..."]);
        assert_eq!(advise(damaged), ["weir sense -i 'a;b' --set checksums=ignore ..."]);
    }
}
