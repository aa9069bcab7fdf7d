use std::fs;
use std::io::Read;
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::thread;
use std::time::Duration;

use super::event_log::EventLog;
use super::queue::LogStats;
use super::target::LogTarget;
use crate::health;
use crate::stop::{Stop, WhenFull};

fn waiting() -> WhenFull {
    WhenFull::Wait(Stop::default())
}

fn kilobyte_lines(count: usize) -> Vec<u8> {
    [&[b'x'; 1023][..], b"\n"].concat().repeat(count)
}

#[test]
fn targets_parse_and_print() {
    for text in ["eve.json", "/var/log/a:b.json", "stdout", "unix:/run/eve", "syslog", "syslog:/run/log"] {
        assert_eq!(text.parse::<LogTarget>().unwrap().to_string(), text);
    }
    assert_eq!("-".parse::<LogTarget>().unwrap(), LogTarget::Stdout);
    assert!("unix:".parse::<LogTarget>().is_err());
}

#[test]
fn batches_from_many_threads_stay_whole() {
    let folder = weir_testkit::scratch();
    let path = folder.path().join("eve.json");
    let log = EventLog::open(&LogTarget::File(path.clone()), waiting()).unwrap();
    thread::scope(|scope| {
        for writer in 0..4 {
            let log = &log;
            scope.spawn(move || {
                for n in 0..500 {
                    log.write(format!("{writer} {n}\n").repeat(2).as_bytes()).unwrap();
                }
            });
        }
    });
    log.finish().unwrap();
    let text = fs::read_to_string(path).unwrap();
    let lines: Vec<_> = text.lines().collect();
    assert!(lines.len() == 4000 && lines.chunks(2).all(|pair| pair[0] == pair[1]));
    assert_eq!(log.stats(), LogStats { written: 4000, dropped: 0 });
}

#[test]
fn an_unfinished_line_is_removed_and_rotation_starts_a_new_file() {
    let folder = weir_testkit::scratch();
    let (path, rotated) = (folder.path().join("eve.json"), folder.path().join("eve.json.1"));
    fs::write(&path, format!("one\n{}", "x".repeat(10_000))).unwrap();
    let log = EventLog::open(&LogTarget::File(path.clone()), waiting()).unwrap();
    log.write(b"two\n").and_then(|()| log.finish()).unwrap();
    fs::rename(&path, &rotated).unwrap();
    log.reopen();
    log.write(b"three\n").and_then(|()| log.finish()).unwrap();
    assert_eq!(fs::read_to_string(rotated).unwrap(), "one\ntwo\n");
    assert_eq!(fs::read_to_string(path).unwrap(), "three\n");
}

#[test]
fn a_full_disk_is_an_error_and_is_counted() {
    for when_full in [waiting(), WhenFull::Drop] {
        let log = EventLog::open(&LogTarget::File("/dev/full".into()), when_full).unwrap();
        log.write(b"one\ntwo\n").unwrap();
        let error = log.finish().unwrap_err().to_string();
        assert!(error.starts_with("cannot write to /dev/full: No space left"), "{error}");
        assert_eq!(log.stats(), LogStats { written: 0, dropped: 2 });
    }
}

#[test]
fn a_blocked_socket_costs_a_live_log_lines_but_no_time() {
    let folder = weir_testkit::scratch();
    let path = folder.path().join("socket");
    let _never_reads = UnixListener::bind(&path).unwrap();
    let log = EventLog::open(&LogTarget::Unix(path), WhenFull::Drop).unwrap();
    for _ in 0..24 {
        log.write(&kilobyte_lines(1024)).unwrap();
    }
    assert!(log.stats().dropped >= 7 * 1024);
    log.finish().unwrap();
    assert_eq!(log.stats().written + log.stats().dropped, 24 * 1024);
}

#[test]
fn file_input_waits_for_a_slow_socket() {
    let folder = weir_testkit::scratch();
    let path = folder.path().join("socket");
    let listener = UnixListener::bind(&path).unwrap();
    let log = EventLog::open(&LogTarget::Unix(path), waiting()).unwrap();
    let reader = thread::spawn(move || {
        thread::sleep(Duration::from_millis(200));
        listener.accept().unwrap().0.read_to_end(&mut Vec::new()).unwrap()
    });
    for _ in 0..24 {
        log.write(&kilobyte_lines(1024)).unwrap();
    }
    log.finish().unwrap();
    drop(log);
    assert_eq!(reader.join().unwrap(), 24 << 20);
}

#[test]
fn syslog_gets_a_message_per_line_and_may_start_late() {
    let folder = weir_testkit::scratch();
    let path = folder.path().join("log");
    let log = EventLog::open(&LogTarget::Syslog(path.clone()), WhenFull::Drop).unwrap();
    let daemon = UnixDatagram::bind(&path).unwrap();
    log.write(b"one\ntwo\n").unwrap();
    for line in ["one", "two"] {
        let mut message = [0; 64];
        let length = daemon.recv(&mut message).unwrap();
        assert_eq!(&message[..length], format!("<174>weir[{}]: {line}\n", std::process::id()).as_bytes());
    }
}

#[test]
fn lines_wait_while_a_deleted_folder_cannot_be_made_again() {
    let scratch = weir_testkit::scratch();
    let folder = scratch.path().join("logs");
    let path = folder.join("eve.json");
    fs::create_dir(&folder).unwrap();
    let target = LogTarget::File(path.clone());
    let is_failing = || health::problems().iter().any(|problem| problem.subject == target.to_string());
    let log = EventLog::open(&target, WhenFull::Drop).unwrap();

    fs::rename(&folder, scratch.path().join("old")).unwrap();
    fs::write(&folder, "a file in the folder's place").unwrap();
    fs::remove_dir_all(scratch.path().join("old")).unwrap();
    log.write(b"one\n").unwrap();
    log.reopen();
    log.wait_for_reopen(Duration::from_secs(60));
    assert!(is_failing());

    fs::remove_file(&folder).unwrap();
    log.write(b"two\n").unwrap();
    log.reopen();
    log.wait_for_reopen(Duration::from_secs(60));
    assert!(!is_failing());
    log.finish().unwrap();
    assert_eq!(fs::read_to_string(path).unwrap(), "one\ntwo\n");
}
