//! Embeds the splitter: deals a capture out to three sensors, and counts what each would get.
//!
//! `cargo run --example split -- CAPTURE RULES`

use std::time::Duration;

use weir_io::{FileSource, Read, Source, Stop};
use weir_rules::{HeaderRules, RuleSet};
use weir_splitter::{Config, Member, Splitter};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, capture, rules] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: split CAPTURE RULES".into());
    };
    let rules = RuleSet::load(&weir_rules::Config { files: vec![rules.into()], ..Default::default() })?;
    let mut source = FileSource::open(&[capture], None, &Stop::default())?;

    let names = ["north", "south", "west"];
    let mut splitter = Splitter::new(Config::default(), &names.map(Member::new));
    splitter.set_rules(HeaderRules::new(&rules), rules.home_net());

    let mut packets = [0; 3];
    let mut ended = false;
    while !ended {
        match source.read(Duration::from_secs(1))? {
            Read::Frames(frames) => splitter.handle_frames(frames),
            // With a live source, this is the place for `splitter.handle_timeout(weir_io::now())`.
            Read::Idle => {}
            Read::End => {
                splitter.finish();
                ended = true;
            }
        }
        while let Some((sensor, burst)) = splitter.poll_burst() {
            packets[sensor] += burst.len();
        }
    }

    for (name, packets) in names.iter().zip(packets) {
        println!("{name}: {packets} packets");
    }
    println!("filtered: {} packets", splitter.counters().filtered.total());
    Ok(())
}
