//! Embeds the sensor: runs rules over a capture, and prints each alert.
//!
//! `cargo run --example sense -- CAPTURE RULES`

use std::sync::Arc;
use std::time::Duration;

use weir_io::{FileSource, Read, Source, Stop};
use weir_packet::{BurstPool, Packet};
use weir_rules::{Printable, RuleSet};
use weir_sensor::{Config, Events, Sensor};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, capture, rules] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: sense CAPTURE RULES".into());
    };
    let rules = RuleSet::load(&weir_rules::Config { files: vec![rules.into()], ..Default::default() })?;
    for refusal in rules.refusals() {
        eprintln!("{refusal}");
    }
    let mut sensor = Sensor::new(Arc::new(rules), Config::default())?;

    let mut source = FileSource::open(&[capture], None, &Stop::default())?;
    let pool = BurstPool::new();
    loop {
        match source.read(Duration::from_secs(1))? {
            Read::Frames(frames) => {
                let mut burst = pool.take();
                for &frame in frames {
                    burst.push(&Packet::decode(frame));
                }
                sensor.handle_burst(burst, &mut print);
            }
            Read::Idle => {}
            Read::End => break,
        }
    }
    sensor.finish(&mut print);
    Ok(())
}

fn print(events: &Events) {
    for alert in &events.alerts {
        println!("{} -> {}: {} (sid {})", alert.source, alert.destination, Printable(&alert.msg), alert.sid);
    }
}
