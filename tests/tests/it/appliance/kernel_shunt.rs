//! `shunt.kernel`, from the config to the accounts.

use std::net::TcpListener;

use weir_packet::build::{Conversation, Wrap};
use weir_testkit::frames::tls_record;
use weir_testkit::traffic::interleave;
use weir_tests::hosts::{address, bare_host};
use weir_tests::{events, require, weir_path};

use super::*;

const SHUNTING: &str = "shunt.encrypted = true\nrules.files = ['one.rules']\n";
const RULE: &str = "alert tcp any any -> any any (content:\"marker\"; sid:1;)\n";
const TO_NULL: &str = "[[group]]\nto = ['null']\n";

/// Eight TLS connections, over both IP versions and some on a VLAN, in four stages.
struct Downloads {
    /// The handshakes, and enough ciphertext for an offer.
    openings: [Vec<Record>; 2],
    bulk: Vec<Record>,
    closing: Vec<Record>,
    /// An acknowledgment of data that the first server never sends.
    odd: Record,
}

impl Downloads {
    fn new() -> Self {
        let hello = |kind, choices: &[u8]| {
            tls_record(22, [&[kind, 0, 0, 35 + choices.len() as u8, 3, 3][..], &[0; 33], choices].concat())
        };
        let ciphertext = |talk: &mut Conversation| {
            for _ in 0..4 {
                talk.response(&tls_record(23, [0x9c; 16_000]));
            }
            talk.take()
        };
        let mut stages: [Vec<Vec<Vec<u8>>>; 4] = Default::default();
        let mut odd = None;
        for n in 0..8 {
            let mut talk = match n % 2 {
                0 => Conversation::new(&format!("10.128.0.{}:40000", n + 1), "198.18.0.1:443"),
                _ => Conversation::new(&format!("[2001:2::1:{n}]:40000"), "[2001:2::2]:443"),
            };
            talk.open().request(&hello(1, &[0, 2, 0x13, 1, 1, 0])).response(&hello(2, &[0x13, 1, 0]));
            talk.response(&tls_record(23, [0x9c; 50])).request(&tls_record(23, [0x9c; 50]));
            let [first, second, bulk] = [(); 3].map(|()| ciphertext(&mut talk));
            odd = odd.or_else(|| timed(talk.clone().response(&[0; 100_000]).take()).pop());
            let parts = [first, second, bulk, talk.close().take()];
            for (stage, frames) in stages.iter_mut().zip(parts) {
                stage.push(
                    frames.into_iter().map(|frame| if n < 6 { frame } else { Wrap::Vlan(7).apply(&frame) }).collect(),
                );
            }
        }
        let [first, second, bulk, closing] = stages.map(|stage| timed(interleave(stage, 8)));
        Self { openings: [first, second], bulk, closing, odd: odd.unwrap() }
    }

    fn all(&self) -> impl Iterator<Item = &Record> {
        self.openings.iter().flatten().chain(&self.bulk).chain(&self.closing)
    }

    fn open(&self, site: &Site) {
        for stage in &self.openings {
            site.send(stage);
            // A bundled sensor's offers take a turn of its own and one of the capture thread.
            std::thread::sleep(std::time::Duration::from_millis(300));
        }
    }

    /// Sends the rest, and checks the accounts against the sender's. Gives the packets that the kernel dropped.
    fn finish(&self, site: &Site, weir: Process) -> (Summary, u64) {
        site.send(&self.bulk);
        site.send(&self.closing);
        let summary = site.stop(weir);
        let bytes: usize = self.all().map(|(_, frame)| frame.len()).sum();
        for group in summary["groups"].as_array().unwrap() {
            assert_eq!(group["packets_in"], self.all().count(), "{group}");
            assert_eq!(group["bytes_in"], bytes, "{group}");
        }
        assert_eq!(summary.count("dropped"), 0);
        let in_kernel = summary["groups"][0]["events"]["kernel_shunted"].as_u64().unwrap();
        (summary, in_kernel)
    }

    fn run(&self, site: &Site, config: &str) -> (Summary, u64) {
        let weir = site.start(config);
        self.open(site);
        self.finish(site, weir)
    }

    /// Whether the kernel dropped the bulk. A loaded machine may be late with a few offers.
    fn were_shunted(&self, in_kernel: u64) -> bool {
        in_kernel as usize > self.bulk.len() / 2
    }
}

fn site() -> Site {
    let site = Site::new();
    fs::write(site.path("one.rules"), RULE).unwrap();
    site
}

/// Checks that the kernel's shunt changes neither the frames that a sensor gets nor the accounts, and counts the frames.
fn compare_with_and_without(downloads: &Downloads, rules: &str) -> usize {
    let [after_capture, in_kernel] = ["shunt.kernel = false\n", ""].map(|setting| {
        let site = Site::new();
        fs::write(site.path("one.rules"), rules).unwrap();
        let (_host, sensor) = site.sensor("to");
        let (summary, in_kernel) = downloads.run(&site, &format!("{SHUNTING}{setting}[[group]]\nto = ['iface:to']\n"));
        assert_eq!(downloads.were_shunted(in_kernel), setting.is_empty(), "{in_kernel}");
        // Locality buffers order the flows by timing.
        let mut frames: Vec<_> = sensor.finish().into_iter().map(|(_, frame)| frame).collect();
        frames.sort();
        (summary["filtered"]["shunt_tls"].clone(), frames)
    });
    assert_eq!(after_capture.0, in_kernel.0);
    assert!(after_capture.1 == in_kernel.1);
    in_kernel.1.len()
}

#[test]
fn sensors_and_accounts_are_the_same_with_the_kernel_as_without() {
    require!(Root);
    let mut downloads = Downloads::new();
    downloads.bulk.push(downloads.odd.clone());
    let plain = compare_with_and_without(&downloads, RULE);
    let event = "alert tcp any any -> any any (stream-event:est_invalid_ack; sid:2;)\n";
    assert!(compare_with_and_without(&downloads, &[RULE, event].concat()) > plain, "the odd segment is forwarded");
}

#[test]
fn it_works_with_a_filter_two_threads_and_no_privilege_left() {
    require!(Root);
    let (site, downloads) = (site(), Downloads::new());
    fs::set_permissions(site.folder.path(), std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    let settings = "control.user = 'nobody'\ncapture.threads = 2\ncapture.bpf = 'tcp port 443'\nshunt.kernel = true\n";
    let weir = site.start(&format!("{SHUNTING}{settings}{TO_NULL}"));
    assert!(weir.output().contains("no capabilities"), "{}", weir.output());
    replay(&site.sender, "out", &round(0..10, 0), Pace::Unlimited);
    downloads.open(&site);
    assert!(downloads.were_shunted(downloads.finish(&site, weir).1));
}

#[test]
fn a_flow_leaves_only_if_no_group_wants_it() {
    require!(Root);
    let downloads = Downloads::new();
    for (second, is_shunted) in [("", true), ("bpf = 'udp port 53'", true), ("shunt.encrypted = false", false)] {
        let groups = format!("{TO_NULL}name = 'first'\n{TO_NULL}name = 'second'\n{second}\n");
        let (_, in_kernel) = downloads.run(&site(), &format!("{SHUNTING}{groups}"));
        assert!(if is_shunted { downloads.were_shunted(in_kernel) } else { in_kernel == 0 }, "{second}: {in_kernel}");
    }
}

#[test]
fn a_group_that_a_reload_adds_gets_the_flows_back() {
    require!(Root);
    let (site, downloads) = (site(), Downloads::new());
    let (_host, recorder) = site.sensor("to");
    let first = format!("{SHUNTING}{TO_NULL}name = 'first'\n");
    let weir = site.start(&first);
    downloads.open(&site);
    site.configure(&format!(
        "{first}[[group]]\nname = 'all'\nto = ['iface:to']\nshunt.encrypted = false\nfilter.mode = 'off'\n"
    ));
    site.ask(&["reload"]).success();
    std::thread::sleep(std::time::Duration::from_millis(300));
    site.send(&downloads.bulk);
    site.stop(weir);
    assert_eq!(recorder.finish().len(), downloads.bulk.len());
}

#[test]
fn the_bundled_sensor_hands_over_what_it_is_finished_with_and_keeps_true_totals() {
    require!(Root);
    let (site, downloads) = (site(), Downloads::new());
    let config = "rules.files = ['one.rules']\neve.types = ['flow']\ncapture.threads = 2\nfilter.mode = 'off'\n";
    let (summary, in_kernel) = downloads.run(&site, &format!("{config}[[group]]\nto = ['sensor']\n"));
    assert!(downloads.were_shunted(in_kernel) && summary["filtered"]["sensor_bypass"] == in_kernel, "{summary:?}");
    let flows = events(site.path("logs/eve.json"));
    let packets = flows.iter().flat_map(|event| ["pkts_toserver", "pkts_toclient"].map(|side| &event["flow"][side]));
    assert_eq!((flows.len(), packets.filter_map(Value::as_u64).sum()), (8, downloads.all().count() as u64));
}

#[test]
fn inline_it_drops_only_our_copy() {
    require!(Root);
    let (site, far) = (site(), bare_host());
    link(&site.host, "far", &far, "in");
    address(&site.sender, "out", "192.0.2.1/24");
    address(&far, "in", "192.0.2.2/24");
    let weir = site.start(&format!("inline.ports = ['tap', 'far']\nshunt.after = '10kB'\n{TO_NULL}"));
    let server = far.run(|| Ok(TcpListener::bind("192.0.2.2:5000").unwrap())).unwrap();
    let mut client = site.sender.run(|| Ok(TcpStream::connect("192.0.2.2:5000").unwrap())).unwrap();
    let mut accepted = server.accept().unwrap().0;
    wait_until("the kernel shunts the transfer", || {
        for _ in 0..20 {
            client.write_all(&[7; 1000]).unwrap();
            accepted.read_exact(&mut [0; 1000]).unwrap();
        }
        site.status()["groups"][0]["events"]["kernel_shunted"].as_u64() > Some(100)
    });
    site.stop(weir);
}

#[test]
fn without_the_privilege_it_says_so_once_and_shunts_after_capture() {
    require!(Root, Program("setpriv"));
    let (site, downloads) = (site(), Downloads::new());
    let start = |setting: &str| {
        site.configure(&format!("{SHUNTING}capture.threads = 2\n{setting}{TO_NULL}"));
        let mut command = site.host.command("setpriv");
        command.args(["--bounding-set=-all,+net_raw", "--inh-caps=-all"]).arg(weir_path());
        Process::spawn(command.current_dir(site.folder.path()).args([
            "run",
            "-c",
            "weir.toml",
            "--summary",
            "summary.json",
        ]))
    };
    start("shunt.kernel = true\n").wait().failure(1, &["shunt.kernel", "CAP_BPF"]);
    start("capture.backend = 'af-xdp'\nshunt.kernel = false\n").wait().failure(1, &["af-xdp", "CAP_BPF"]);
    let mut weir = start("");
    weir.wait_for("capturing from");
    downloads.open(&site);
    assert_eq!(weir.output().matches("CAP_BPF").count(), 1, "{}", weir.output());
    let (summary, in_kernel) = downloads.finish(&site, weir);
    assert!(in_kernel == 0 && summary["filtered"]["shunt_tls"].as_u64() > Some(downloads.bulk.len() as u64));
}
