use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;
use std::{fs, io, thread};

use nix::poll::{PollFd, PollFlags, poll};

use super::*;

fn unique(name: &str) -> String {
    format!("{name}-{}", std::process::id())
}

fn writer(name: &str) -> Writer {
    Writer::create(name, MIN_SIZE, None, true).unwrap()
}

/// Opens a reader while its writer accepts connections.
fn attach(name: &str, writer: &mut Writer) -> io::Result<Reader> {
    thread::scope(|scope| {
        let opening = scope.spawn(|| Reader::open(name));
        while !opening.is_finished() {
            writer.wait(Duration::from_millis(1));
        }
        opening.join().unwrap()
    })
}

fn send(writer: &mut Writer, times: std::ops::Range<u64>) {
    for nanos in times {
        assert!(writer.push(nanos, 1, &[], b"x"));
    }
    writer.publish();
}

/// The times of up to `count` records.
fn take(reader: &mut Reader, count: usize) -> Vec<u64> {
    reader.refresh().unwrap();
    reader.records().take(count).map(|record| record.unwrap().nanos).collect()
}

fn is_readable(reader: &Reader, millis: u16) -> bool {
    poll(&mut [PollFd::new(reader.as_fd(), PollFlags::POLLIN)], millis).unwrap() > 0
}

#[test]
fn frames_of_every_size_cross_the_wrap_intact() {
    let name = unique("wrap");
    let frame = |n: u64| vec![n as u8; [0, 1, 60, 1514, 65_536, 65_549, MAX_FRAME][n as usize % 7]];
    let (mut reader, mut writer) = (Reader::open(&name).unwrap(), writer(&name));
    let writing = thread::spawn(move || {
        for n in 0..700 {
            let data = frame(n);
            let (head, body) = data.split_at(data.len().min(14));
            while !writer.push(n, !n as u32, head, body) {
                writer.wait(Duration::from_secs(60));
            }
        }
        writer.end();
    });
    let mut expected = 0..700;
    loop {
        match reader.refresh().unwrap() {
            Status::Ready => {
                for (record, n) in reader.records().zip(&mut expected) {
                    assert!(record.unwrap() == Record { nanos: n, wire_len: !n as u32, data: &frame(n) });
                }
            }
            Status::Empty => reader.wait(Duration::from_secs(60)),
            Status::Ended => break,
        }
    }
    assert!(expected.is_empty());
    writing.join().unwrap();
}

#[test]
fn a_second_reader_is_refused_and_a_successor_goes_on() {
    let name = unique("successor");
    let mut writer = writer(&name);
    send(&mut writer, 0..5);
    let mut first = attach(&name, &mut writer).unwrap();
    assert_eq!(take(&mut first, 2), [0, 1]);
    assert_eq!(attach(&name, &mut writer).err().unwrap().kind(), io::ErrorKind::ResourceBusy);
    drop(first);
    assert_eq!(take(&mut attach(&name, &mut writer).unwrap(), 9), [2, 3, 4]);
    writer.tend();
    assert_eq!(writer.counts(), Counts { read: 5, read_bytes: 5, readers: 2, ..Counts::default() });
}

#[test]
fn a_reader_drains_a_writer_that_has_gone_and_finds_the_next() {
    let name = unique("next");
    let mut first = writer(&name);
    assert_eq!(Writer::create(&name, MIN_SIZE, None, true).err().unwrap().kind(), io::ErrorKind::AddrInUse);
    let mut reader = attach(&name, &mut first).unwrap();
    send(&mut first, 0..2);
    first.count_dropped(7);
    drop(first);
    let mut second = writer(&name);
    send(&mut second, 2..4);
    let mut times = Vec::new();
    while times.len() < 4 {
        times.extend(take(&mut reader, 9));
        second.tend();
    }
    assert_eq!((times, reader.dropped()), (vec![0, 1, 2, 3], 7));
}

#[test]
fn the_descriptor_is_readable_while_there_are_records_and_not_when_idle() {
    let name = unique("select");
    let mut writer = writer(&name);
    let mut reader = attach(&name, &mut writer).unwrap();
    for round in [0..3, 3..6] {
        assert!(take(&mut reader, 1).is_empty() && !is_readable(&reader, 60));
        send(&mut writer, round.clone());
        for nanos in round {
            assert!(is_readable(&reader, 5000) && take(&mut reader, 1) == [nanos]);
        }
    }
}

#[test]
fn a_live_batch_gathers_until_its_timeout_or_an_eighth_of_the_ring() {
    let name = unique("batch");
    let mut writer = Writer::create(&name, MIN_SIZE, None, false).unwrap();
    let mut reader = attach(&name, &mut writer).unwrap();
    reader.set_batch_timeout(Duration::from_secs(3600));
    assert!(take(&mut reader, 1).is_empty());
    send(&mut writer, 0..1);
    assert!(is_readable(&reader, 0) && take(&mut reader, 9) == [0], "the first frame after a silence");

    assert!(take(&mut reader, 1).is_empty() && take(&mut reader, 1).is_empty());
    send(&mut writer, 1..3);
    assert!(!is_readable(&reader, 0));
    assert!(writer.push(3, 0, &[], &[0; MIN_SIZE / 8]));
    writer.publish();
    assert!(is_readable(&reader, 0) && take(&mut reader, 9) == [1, 2, 3]);

    reader.set_batch_timeout(Duration::from_millis(20));
    assert!(take(&mut reader, 1).is_empty());
    send(&mut writer, 4..5);
    assert!(is_readable(&reader, 5000) && take(&mut reader, 9) == [4]);
}

#[test]
fn the_socket_is_private_to_its_owner_or_group_and_goes_with_its_writer() {
    let (name, gid) = (unique("mode"), nix::unistd::getegid().as_raw());
    let path = socket_path(&name).unwrap();
    for (group, mode) in [(None, 0o600), (Some(gid), 0o660)] {
        let _writer = Writer::create(&name, MIN_SIZE, group, false).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().mode() & 0o777, mode);
    }
    assert!(!path.exists() && socket_path("../x").is_err());
}
