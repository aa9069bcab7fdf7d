//! Where packets come from, and how many threads work on them.

use anyhow::{Context, Result, bail, ensure};

use super::draft::Live;
use super::{Draft, Input, Setup, text_of};
use crate::args::{Args, BLOCKS_NOTHING};
use crate::tree::{Key, Tree, truth};

/// More workers than this gain little from one capture thread.
const MAX_AUTOMATIC_WORKERS: usize = 8;
/// What Suricata allows for each frame of its `ring-size`.
const FRAME: i64 = 2048;

pub(super) fn live(tree: &Tree, args: &Args) -> Result<Option<Live>> {
    let named = (!args.interfaces.is_empty()).then(|| args.interfaces.clone());
    let ways = [
        ("af-packet", args.af_packet.clone().or(named.clone())),
        ("pcap", args.pcap.clone()),
        ("af-xdp", args.af_xdp.clone()),
    ];
    let mut given = ways.into_iter().filter_map(|(method, interfaces)| Some(Live { method, interfaces: interfaces? }));
    let mut live = given.next();
    let count = usize::from(live.is_some())
        + given.count()
        + usize::from(args.read.is_some())
        + usize::from(args.unix_socket.is_some());
    ensure!(count <= 1, "give only one of -r, -i, --af-packet, --pcap, --af-xdp and --unix-socket");
    for method in ["af-packet", "pcap", "af-xdp"] {
        let Some(live) = live.as_mut().filter(|live| live.method == method) else {
            // Without a way to read, as in a test of the configuration, the usual one is looked at.
            if count == 0 && method == "af-packet" {
                for (_, entry) in tree.at(method).children() {
                    refuse_copying(entry)?;
                }
            }
            tree.at(method).set_idle();
            continue;
        };
        if live.interfaces.is_empty() {
            let listed = tree.at(method).children().filter_map(|entry| entry.1.at("interface").peek());
            live.interfaces =
                named.clone().unwrap_or_else(|| listed.filter(|&name| name != "default").map(String::from).collect());
        }
        ensure!(!live.interfaces.is_empty(), "the configuration has no interface under `{method}`");
    }
    Ok(live)
}

fn refuse_copying(entry: Key<'_>) -> Result<()> {
    match entry.at("copy-mode").text() {
        None | Some("none") => Ok(()),
        Some("ips") => bail!("{}: `ips` is refused: {BLOCKS_NOTHING}", entry.at("copy-mode").place()),
        Some(mode) => bail!(
            "{}: `{mode}` is refused, as nothing would be copied; `weir run` joins two ports with [inline]",
            entry.at("copy-mode").place()
        ),
    }
}

pub(super) fn translate(Setup { tree, args, live, .. }: &Setup, input: &Input, draft: &mut Draft) -> Result<()> {
    let processors = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_AUTOMATIC_WORKERS) as i64;
    let runmode = args.runmode.as_deref().or(tree.at("runmode").text());
    let (mut workers, mut filter, mut checks) = (
        runmode.map(|mode| if mode == "single" { 1 } else { processors }),
        tree.at("bpf-filter"),
        tree.at("pcap-file.checksum-checks"),
    );
    match (input, live) {
        (Input::Files(files), _) => {
            draft.set("capture.files", files.iter().map(|path| text_of(path)).collect::<Vec<_>>())
        }
        (Input::Live, None) => bail!("there is no interface to capture from"),
        (Input::Live, Some(Live { method, interfaces })) => {
            let entry = |name: &str| {
                tree.at(method).children().map(|entry| entry.1).find(|entry| entry.at("interface").peek() == Some(name))
            };
            let (usual, first) =
                (entry("default").unwrap_or(tree.at("absent")), entry(&interfaces[0]).unwrap_or(tree.at("absent")));
            // The interfaces share one capture, so the first one speaks for all. Another value is not supported.
            let option = |name: &str| {
                let key = first.at(name).or(usual.at(name));
                for other in interfaces.iter().filter_map(|name| entry(name)) {
                    other.at(name).accept(&Vec::from_iter(key.peek()));
                }
                key
            };
            for (_, entry) in tree.at(method).children() {
                let is_used = entry
                    .at("interface")
                    .text()
                    .is_some_and(|name| name == "default" || interfaces.iter().any(|it| it == name));
                if is_used { refuse_copying(entry)? } else { entry.set_idle() }
            }
            draft.set("capture.interfaces", interfaces.clone());
            draft.set("capture.backend", if *method == "pcap" { "libpcap" } else { method });
            // Flow records and stream events need every packet.
            draft.set("shunt.kernel", false);
            draft.put(
                "capture.promiscuous",
                option("disable-promisc").flag()?.map(|is_off| !is_off).or(option("promisc").flag()?),
                first,
            );
            draft.put(
                "capture.ring_size",
                option("ring-size").number()?.map(|frames| (frames * FRAME).max(64 << 20)),
                option("ring-size"),
            );
            draft.put(
                "capture.batch_timeout",
                option("block-timeout").number()?.map(|time| format!("{time}ms")),
                option("block-timeout"),
            );
            let threads = option("threads").parse("a number or `auto`", |text| {
                if text == "auto" { Some(processors) } else { text.parse().ok() }
            })?;
            workers = if runmode == Some("single") { workers } else { threads.or(Some(processors)) };
            checks.set_idle();
            filter = option("bpf-filter").or(filter);
            checks = option("checksum-checks");
        }
    }
    draft.put("sensor.workers", workers, tree.at("runmode"));
    let from_file = args
        .bpf_file
        .as_ref()
        .map(|path| std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display())))
        .transpose()?;
    let from_file =
        from_file.map(|text| text.lines().filter_map(|line| line.split('#').next()).collect::<Vec<_>>().join(" "));
    let expression =
        from_file.or((!args.bpf.is_empty()).then(|| args.bpf.join(" "))).or(filter.text().map(String::from));
    draft.put("capture.bpf", expression.filter(|text| !text.trim().is_empty()), filter);
    let checks = checks
        .parse("yes, no, auto or kernel", |text| {
            if matches!(text, "auto" | "kernel") { Some(None) } else { truth(text).map(Some) }
        })?
        .flatten();
    let is_live = matches!(input, Input::Live);
    // `-k` is about streams alone. Rules about checksums go by the capture's own setting.
    let in_streams = tree.at("stream.checksum-validation").flag()?;
    let in_streams = args.checksums.as_ref().map(|which| which == "all").or(in_streams);
    let validates = in_streams.unwrap_or(true) && checks != Some(false);
    draft.set(
        "checksums",
        if !validates {
            "ignore"
        } else if is_live && checks.is_none() {
            "auto"
        } else {
            "verify"
        },
    );
    draft.set(
        "stream.checksums",
        match checks {
            Some(false) => "trusted",
            None if !is_live => "adaptive",
            _ => "tcp",
        },
    );
    Ok(())
}
