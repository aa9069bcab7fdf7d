//! Related flows meet in order, on workers that each have a thread.

use std::sync::mpsc;

use weir_sensor::{Job, Load, Parallel, Schedule, Sequencer, Shared, Tracker, Worker};

use super::*;

const RULES: &str = r#"
    alert ftp-data any any -> any any (file.data; content:"marker"; sid:1;)
    alert udp any any -> any any (content:"set"; xbits:set,seen,track ip_src; noalert; sid:2;)
    alert udp any any -> any any (content:"get"; xbits:isset,seen,track ip_src; sid:3;)
    alert udp any any -> any any (content:"get"; threshold:type limit, track by_src, count 1, seconds 60; sid:4;)
    alert udp any any -> any any (content:"get"; threshold:type threshold, track by_rule, count 7, seconds 60; sid:5;)"#;
const HOSTS: usize = 200;

/// Each host fetches a file by FTP, and asks for a host bit before and after another of its flows has set it.
fn traffic() -> Vec<Vec<u8>> {
    let mut frames = Vec::new();
    for host in 0..HOSTS {
        let client = |port: u16| format!("10.128.0.{host}:{port}");
        let mut control = Conversation::new(&client(2000), "198.18.0.1:21");
        control.open().response(b"220 ready\r\n").request(b"USER a\r\n").response(b"230 ok\r\n").request(b"PASV\r\n");
        frames.extend(
            control.response(b"227 Entering Passive Mode (198,18,0,1,19,136)\r\n").request(b"RETR a\r\n").take(),
        );
        frames.extend(Conversation::new(&client(2001), "198.18.0.1:5000").open().response(b"marker").close().take());
        for (port, word) in [(3000, b"get"), (3001, b"set"), (3002, b"get")] {
            frames.push(Path::new(&client(port), &format!("198.18.1.{}:{port}", port % 7)).udp(word));
        }
    }
    frames
}

fn findings(
    frames: &[Vec<u8>],
    workers: usize,
    parallel: Parallel,
) -> Vec<(u32, std::net::SocketAddr, std::net::SocketAddr)> {
    let (detector, config) = (detector(RULES), Arc::new(Config::default()));
    let shared = Arc::new(Shared::new(&config.detect));
    let mut tracker = Tracker::new(config.clone(), Schedule { parallel, spread_after: 1 });
    if workers > 1 {
        tracker.set_sequencer(Sequencer::new(true));
    }
    let start = |_| {
        let (queue, jobs) = mpsc::channel::<Job>();
        let mut worker = Worker::new(detector.clone(), config.clone(), shared.clone());
        let thread = std::thread::spawn(move || {
            let mut log = Events::default();
            for job in jobs {
                worker.run(job, &mut keep(&mut log));
            }
            log.alerts
        });
        (queue, thread)
    };
    let (queues, threads): (Vec<_>, Vec<_>) = (0..workers).map(start).unzip();
    let (loads, mut bursts) = (vec![Load::default(); workers], frames.chunks(500));
    while let Some(jobs) = bursts
        .next()
        .map(|frames| tracker.handle_burst(burst(frames, START), &loads))
        .or_else(|| tracker.finish(&loads))
    {
        for job in jobs {
            queues[job.worker()].send(job).unwrap();
        }
    }
    drop(queues);
    let alerts = threads.into_iter().flat_map(|thread| thread.join().unwrap());
    let mut findings: Vec<_> = alerts.map(|alert| (alert.sid, alert.source, alert.destination)).collect();
    findings.sort_unstable();
    findings
}

#[test]
fn data_channels_host_bits_and_thresholds_are_as_with_one_worker() {
    let frames = traffic();
    let expected = findings(&frames, 1, Parallel::Static);
    let counts = [1, 3, 4, 5].map(|sid| expected.iter().filter(|finding| finding.0 == sid).count());
    assert_eq!(counts, [HOSTS, HOSTS, HOSTS, 2 * HOSTS / 7]);
    for parallel in [Parallel::Static, Parallel::Conservative, Parallel::Optimistic] {
        for workers in [2, 4] {
            assert!(findings(&frames, workers, parallel) == expected, "{workers} workers, {parallel:?}");
        }
    }
}
