//! Damaged frames, through every stage that rewrites them.

use weir_packet::build::{Conversation, Wrap};
use weir_splitter::{Filtered, StripConfig};

use crate::rig::{Rig, path};

const EVENT_RULES: &str = "alert tcp any any -> any any (stream-event:pkt_invalid_ack; sid:1;)
    alert tcp any any -> any any (ttl:<60; sid:2;)";

fn damage(frame: &mut Vec<u8>, rng: &mut fastrand::Rng) {
    let at = rng.usize(..frame.len().min(200));
    match rng.u8(..12) {
        0 => frame.truncate(at),
        1 => frame[at] = 0,
        2 => frame[at] = rng.u8(..),
        3 => frame[at] ^= 1 << rng.u8(..8),
        4 => frame.extend([0; 7]),
        _ => {}
    }
}

/// The rig checks the accounts after each batch.
#[test]
fn every_damaged_frame_is_accounted_for() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut copies, mut shunted) = (0, 0);
    for round in 0..8 {
        let mut rig = Rig::new(2, |config| {
            config.filter.dedup = true;
            config.shunt.after = Some(bytesize::ByteSize(1500));
            config.shunt.log = true;
            config.strip = StripConfig { vlan: round & 1 != 0, tunnels: round & 2 != 0 };
        });
        if round & 4 != 0 {
            rig = rig.with_rules(EVENT_RULES);
        }
        for flow in 0..400 {
            let wraps = Vec::from_iter((0..rng.usize(..3)).map(|_| rng.choice(Wrap::ALL).unwrap()));
            let mut talk = Conversation::over(path(flow, 80));
            talk.open().request(&[1; 300]).response(&[2; 4000]).request(&[3; 40]).response(&[4; 2000]).close();
            for frame in talk.take() {
                let frame = wraps.iter().fold(frame, |frame, wrap| wrap.apply(&frame));
                let mut mirrored = [Wrap::Vlan(10).apply(&frame), frame];
                rng.shuffle(&mut mirrored);
                for frame in &mut mirrored {
                    damage(frame, &mut rng);
                }
                rig.send(&mirrored);
            }
        }
        rig.flush();
        copies += rig.counters().filtered.get(Filtered::Duplicate);
        shunted += rig.counters().filtered.get(Filtered::ShuntSize);
    }
    assert!(copies > 10_000 && shunted > 10_000, "{copies} copies and {shunted} shunted");
}
