//! What the rules and the logs between them ask for. The rest is left undone.

use weir_eve::{Digest, Layout, Shape};
use weir_protocols::Interest;
use weir_rules::{Buffer, BufferSet};

use crate::config::{Config, Reporting};
use crate::detector::Detector;

#[derive(Default)]
pub(crate) struct Needs {
    pub(crate) buffers: BufferSet,
    pub(crate) interest: Interest,
    /// Which events are given to the observer.
    pub(crate) flows: bool,
    pub(crate) packets: bool,
    pub(crate) files: bool,
    pub(crate) anomalies: bool,
    pub(crate) frames: bool,
    pub(crate) arp: bool,
    /// Whether an alert has the bytes of its stream.
    pub(crate) payload: bool,
    /// Whether headers are searched for oddities, and whether TCP's states are followed.
    pub(crate) oddities: bool,
    pub(crate) tcp_states: bool,
    /// Whether flows note their MAC addresses and times to live.
    pub(crate) link: bool,
    /// Whether flows have a [`Detail`](crate::flow::Detail).
    pub(crate) detail: bool,
    /// Whether anything above has to see every packet.
    pub(crate) watch: bool,
}

impl Needs {
    pub(crate) fn new(config: &Config, detector: &Detector) -> Needs {
        let (main, storage, events) = (config.records.layout(), &config.records.storage, &detector.events);
        let any = |test: &dyn Fn(&Layout) -> bool| test(&main) || config.records.outputs.iter().any(test);
        let logs = |event_type: &str| any(&|layout| layout.has(event_type));
        let anomalies = |test: fn(&Layout) -> bool| any(&|layout| layout.has("anomaly") && test(layout));
        let (is_suricata, stores) = (any(&|layout| layout.shape == Shape::Suricata), storage.files.is_some());
        let mut interest = detector.interest.clone();
        interest.logs = weir_protocols::log_types().filter(|name| logs(name)).collect();
        interest.frames.extend(weir_protocols::protocol_names().filter(|_| logs("frame")));
        interest.both_directions |= is_suricata || logs("anomaly");
        interest.mail_digest = any(&|layout| layout.options.get("smtp").is_some_and(|options| !options.md5.is_empty()));
        interest.files.is_tracked |=
            logs("fileinfo") || stores || is_suricata && detector.wanted.contains(Buffer::FileName);
        for digest in [Digest::Md5, Digest::Sha1, Digest::Sha256] {
            interest.files.digests[digest as usize] |=
                any(&|layout| layout.file_digests.contains(&digest)) || stores && digest == Digest::Sha256;
        }
        if any(&|layout| layout.file_magic) {
            interest.files.magic = Some(weir_matcher::file_type);
        }
        interest.files.kept =
            if stores && (storage.all_files || detector.stores_files) { storage.file_limit } else { 0 };
        if anomalies(|layout| layout.anomaly.applayer) {
            interest.events = weir_protocols::protocol_names().collect();
        }
        let is_also_read = |buffer| match buffer {
            Buffer::Event => anomalies(|layout| layout.anomaly.applayer),
            Buffer::FileData | Buffer::HttpRequestBody => {
                any(&|layout| layout.alert.http_body || layout.alert.http_body_printable)
            }
            _ => false,
        };
        let stream = &config.stream;
        let tcp_states = is_suricata
            || events.of_stream
            || !stream.midstream
            || stream.reporting != Reporting::AtOnce
            || anomalies(|layout| layout.anomaly.stream);
        let (oddities, link) = (
            events.of_decoder || anomalies(|layout| layout.anomaly.decode),
            logs("netflow") || any(&|layout| layout.ethernet),
        );
        let detail = tcp_states || link || interest.both_directions || logs("flow");
        Needs {
            buffers: Buffer::ALL
                .iter()
                .copied()
                .filter(|&buffer| detector.wanted.contains(buffer) || is_also_read(buffer))
                .collect(),
            interest,
            flows: logs("flow") || logs("netflow"),
            packets: logs("packet"),
            files: logs("fileinfo"),
            anomalies: logs("anomaly"),
            frames: logs("frame"),
            arp: logs("arp"),
            payload: any(&|layout| {
                layout.alert.payload || layout.alert.payload_printable || layout.alert.payload_length
            }),
            watch: detail || oddities || !events.is_empty(),
            oddities,
            tcp_states,
            link,
            detail,
        }
    }
}
