//! The splitter with every stage on, and the sensor behind it.
//!
//! Each record is a whole frame, or the next bytes of one TCP or UDP conversation. Its tag says which, and how many
//! milliseconds pass.
#![no_main]

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use weir_fuzz::pipeline::{frames_of, seeds};
use weir_packet::{Frame, Time};
use weir_rules::{HeaderRules, RuleSet};
use weir_sensor::{Detector, Events, RecordType, Sensor};
use weir_splitter::{Counters, Member, Splitter};

const RULES: &str = concat!(
    include_str!("../../examples/demo.rules"),
    include_str!("../../tests/data/canary.rules"),
    r#"alert tcp any any -> any any (content:"a"; byte_jump:1,0,relative; byte_test:2,>,9,0,relative; sid:11;)
    alert tcp any any -> any any (content:"|16|"; depth:1; byte_extract:1,3,n; isdataat:n,relative; sid:12;)
    alert ip any any -> any any (content:"e"; base64_decode:relative; base64_data; content:"x"; sid:13;)
    alert tls any any -> any any (tls.sni; content:"."; threshold:type both,track by_src,count 1,seconds 1; sid:14;)
    alert udp any any -> any any (content:"|00|"; xbits:set,b,track ip_pair,expire 1; tag:session,2,packets; sid:15;)"#
);

static SET: LazyLock<Arc<RuleSet>> = LazyLock::new(|| Arc::new(RuleSet::from_text(RULES)));
static DETECTOR: LazyLock<Arc<Detector>> = LazyLock::new(|| Arc::new(Detector::new(SET.clone()).unwrap()));

fn splitter() -> Splitter {
    let mut config = weir_splitter::Config::default();
    (config.filter.dedup, config.shunt.encrypted, config.shunt.log) = (true, true, true);
    (config.strip.vlan, config.strip.tunnels, config.locality.size.0) = (true, true, 4096);
    let mut splitter = Splitter::new(config, &[Member::new("only")]);
    splitter.set_rules(HeaderRules::new(&SET), SET.home_net());
    splitter
}

fn sensor() -> Sensor {
    use RecordType::*;
    let mut config = weir_sensor::Config::default();
    (config.records.types, config.records.payload) = (vec![Alert, Flow, Http, Dns, Tls, Packet], true);
    (config.stream.window.0, config.stream.out_of_order.0, config.flow.max) = (64, 2048, 4);
    Sensor::with_detector(DETECTOR.clone(), Arc::new(config))
}

fn check(events: &Events) {
    for line in events.eve.split_inclusive(|&byte| byte == b'\n') {
        serde_json::from_slice::<serde_json::Value>(line).expect("a record is JSON");
    }
}

libfuzzer_sys::fuzz_target!(init: weir_fuzz::plant(seeds()), |data: &[u8]| {
    let (mut splitter, mut sensor, mut now) = (splitter(), sensor(), Time::new(1, 0));
    let frames = frames_of(data);
    for (millis, frame) in &frames {
        now += Duration::from_millis(*millis);
        splitter.handle_frames(&[Frame::ethernet(frame, now)]);
    }
    splitter.finish();
    while let Some((_, burst)) = splitter.poll_burst() {
        sensor.handle_burst(burst, &mut check);
    }
    sensor.finish(&mut check);
    let Counters { packets_in, packets_out, filtered, .. } = splitter.counters();
    assert_eq!((packets_in, packets_out + filtered.total()), (frames.len() as u64, frames.len() as u64));
    assert_eq!(sensor.stats().packets, packets_out);
});
