//! Several workers find what one finds, under any interleaving. The schedule is drawn at random on one thread.

use std::collections::VecDeque;

use weir_sensor::{Job, Load, Parallel, Schedule, Sequencer, Shared, Tracker, Worker};

use super::*;

const RULES: &str = r#"
    alert tcp any any -> any any (content:"set-the-bit"; flowbits:set,b; sid:1;)
    alert tcp any any -> any any (content:"read-the-bit"; flowbits:isset,b; sid:2;)
    alert tcp any any -> any any (content:"drop-the-bit"; flowbits:unset,b; noalert; sid:3;)
    alert tcp any any -> any any (content:"trigger-word"; fast_pattern; content:"tail"; distance:0; within:3000; sid:4;)
    alert tcp any any -> any any (content:"head"; content:"trigger-word"; fast_pattern; within:3000; sid:5;)
    alert tcp any any -> any any (content:"trigger-word"; content:!"."; within:1; sid:6;)"#;

/// Three long connections with words at random places, and now and then two segments swapped.
fn traffic(rng: &mut fastrand::Rng) -> Vec<Vec<u8>> {
    let words = ["set-the-bit", "read-the-bit", "drop-the-bit", "trigger-word", "trigger-word!", "head", "tail"];
    let mut frames = Vec::new();
    for port in 0..3 {
        let text: String = (0..120).map(|_| ".".repeat(rng.usize(..3000)) + words[rng.usize(..words.len())]).collect();
        let mut conversation = Conversation::new(&format!("10.128.0.1:{}", 2000 + port), SERVER);
        conversation.open();
        for data in text.as_bytes().chunks(rng.usize(200..700)) {
            conversation.server(weir_packet::TcpFlags::ACK, data);
        }
        let mut own = conversation.take();
        for _ in 0..3 {
            let at = rng.usize(3..own.len() - 1);
            own.swap(at, at + 1);
        }
        frames.push(VecDeque::from(own));
    }
    let mut mixed = Vec::new();
    while !frames.is_empty() {
        let (flow, count) = (rng.usize(..frames.len()), rng.usize(1..200));
        mixed.extend(std::iter::from_fn(|| frames[flow].pop_front()).take(count));
        frames.retain(|own| !own.is_empty());
    }
    mixed
}

/// Each alert's flow and sid, in order within its flow.
fn run(
    frames: &[Vec<u8>],
    count: usize,
    parallel: Parallel,
    rng: &mut fastrand::Rng,
    stats: &mut Stats,
) -> Vec<(u16, u32)> {
    let (detector, config) = (detector(RULES), Arc::new(Config::default()));
    let shared = Arc::new(Shared::new(&config.detect));
    let mut workers: Vec<_> =
        (0..count).map(|_| Worker::new(detector.clone(), config.clone(), shared.clone())).collect();
    let mut tracker = Tracker::new(config, Schedule { parallel, spread_after: 10 });
    let (mut queues, mut loads) =
        ((0..count).map(|_| VecDeque::<Job>::new()).collect::<Vec<_>>(), vec![Load::default(); count]);
    let (mut bursts, mut dealt, mut log) = (frames.chunks(120), false, Events::default());
    while !dealt || queues.iter().any(|queue| !queue.is_empty()) {
        let me = rng.usize(..count);
        if !dealt && rng.u8(..4) == 0 {
            let jobs = bursts.next().map(|frames| tracker.handle_burst(burst(frames, START), &loads));
            let jobs = jobs.or_else(|| tracker.finish(&loads));
            dealt = jobs.is_none();
            for job in jobs.into_iter().flatten() {
                loads[job.worker()].queued += job.weight();
                queues[job.worker()].push_back(job);
            }
        } else if let Some(job) = queues[me].pop_front() {
            loads[me] = Load { queued: loads[me].queued - job.weight(), done: job.round() };
            workers[me].run(job, &mut keep(&mut log));
        } else if let Some(spread) = queues[rng.usize(..count)].back().and_then(Job::spread) {
            workers[me].help(spread);
        }
    }
    stats.merge(&tracker.stats());
    for worker in &workers {
        stats.merge(&worker.stats());
    }
    log.alerts.sort_by_key(|alert| alert.destination.port());
    log.alerts.iter().map(|alert| (alert.destination.port(), alert.sid)).collect()
}

#[test]
fn every_mode_gives_the_alerts_of_one_worker() {
    for parallel in [Parallel::Static, Parallel::Conservative, Parallel::Optimistic] {
        let mut stats = Stats::default();
        for seed in 0..6 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let frames = traffic(rng);
            let expected = run(&frames, 1, parallel, rng, &mut stats);
            assert!([1, 2, 4, 5, 6].iter().all(|sid| expected.iter().any(|alert| alert.1 == *sid)));
            for workers in [2, 4, 8] {
                assert_eq!(
                    run(&frames, workers, parallel, rng, &mut stats),
                    expected,
                    "{parallel:?}, {workers}, {seed}"
                );
            }
        }
        assert_eq!(stats.moves > 0, parallel != Parallel::Static, "{parallel:?}");
        assert_eq!(stats.spreads > 0, parallel == Parallel::Optimistic, "{parallel:?}");
    }
}

#[test]
fn the_flows_of_two_hosts_share_a_worker_until_it_falls_behind() {
    let mut tracker = Tracker::new(Arc::default(), Schedule::default());
    tracker.set_sequencer(Sequencer::new(true));
    let mut loads = [Load::default(); 2];
    // No job is run, so the queues only grow.
    let workers = [0, 1, 2, 3, 4].map(|round| {
        let flow = |port| Path::new(&format!("10.128.0.1:{}", 2000 + 100 * round + port), SERVER).udp(b"hello");
        let jobs = tracker.handle_burst(burst((0..20).map(flow), START), &loads);
        let [job] = &jobs[..] else { panic!("round {round} has {} jobs", jobs.len()) };
        loads[job.worker()].queued += job.weight();
        job.worker()
    });
    assert_eq!(workers[..4], [workers[0]; 4]);
    assert_ne!(workers[4], workers[0]);

    let strangers = Vec::from_iter((0..200).map(|host| stranger(host).udp(b"hello")));
    let jobs = tracker.handle_burst(burst(&strangers, START), &[Load::default(); 2]);
    let [first, second] = [0, 1].map(|worker| jobs[worker].weight());
    assert!(first.abs_diff(second) < (first + second) / 4, "{first} and {second}");
}
