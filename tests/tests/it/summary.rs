//! What the end of a run tells its user.

use std::fs;
use std::path::Path;

use weir_packet::build::{self, Wrap};
use weir_packet::text::is_unprintable;
use weir_tests::traffic::{self, canary_rules};
use weir_tests::{Finished, Summary, run, scratch, weir_in};

/// Runs `weir` in `folder`, and returns the warnings of its summary, each of which it must also have printed.
#[track_caller]
fn warnings(folder: &Path, arguments: &str) -> String {
    let mut command = weir_in(folder, &format!("{arguments} -r in.pcap --summary s.json -S"));
    let stderr = run(command.arg(canary_rules())).success().stderr;
    let summary = Summary::read(folder.join("s.json"));
    let warnings: Vec<_> = summary["warnings"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect();
    assert!(warnings.iter().all(|warning| stderr.contains(warning)), "{stderr}");
    warnings.join("\n")
}

#[test]
fn input_that_could_not_be_inspected_is_named() {
    let folder = scratch();
    let capture = folder.path().join("in.pcap");
    let records = traffic::sample(4);
    traffic::write(&capture, &records);
    assert_eq!(warnings(folder.path(), "sense"), "");
    assert!(warnings(folder.path(), "sense --set stream.depth=1KiB").contains("past stream.depth"));

    // Byte 20 of the file is its link type, and 147 is the first of those for private use.
    let mut private = traffic::pcap(&records);
    private[20] = 147;
    fs::write(&capture, private).unwrap();
    for arguments in ["sense", "sense --quiet", "split --to null"] {
        let warnings = warnings(folder.path(), arguments);
        assert!(warnings.contains("(100.0%)") && warnings.contains("link type"), "{warnings}");
        assert_eq!(warnings.lines().count(), 1, "{warnings}");
    }

    let nest = |frame: &Vec<u8>| (0..12).fold(frame.clone(), |frame, _| Wrap::Gre.apply(&frame));
    traffic::write(&capture, &traffic::timed(records.iter().map(|(_, frame)| nest(frame))));
    assert!(warnings(folder.path(), "sense").contains("nested past the limit"));
}

#[test]
fn the_summary_never_replaces_an_input() {
    let folder = scratch();
    traffic::write(folder.path().join("in.pcap"), &traffic::sample(1));
    fs::copy(canary_rules(), folder.path().join("test.rules")).unwrap();
    for input in ["in.pcap", "test.rules"] {
        let before = fs::read(folder.path().join(input)).unwrap();
        run(weir_in(&folder, "sense -r in.pcap -S test.rules --summary").arg(input)).failure(2, &[input]);
        assert_eq!(fs::read(folder.path().join(input)).unwrap(), before);
    }
}

#[test]
fn characters_that_mislead_a_terminal_are_escaped_in_every_output() {
    const HOSTILE: &str = "a\u{202e}b\u{2028}c\u{9b}d";
    let folder = scratch();
    let request = format!("GET /{HOSTILE} HTTP/1.1\r\nHost: x\r\nUser-Agent: {HOSTILE}\r\n\r\n");
    let frames =
        build::Conversation::new("10.128.0.1:2000", "198.18.0.1:80").open().request(request.as_bytes()).close().take();
    traffic::write(folder.path().join("in.pcap"), &traffic::timed(frames));
    let rules = format!(
        "alert http any any -> any any (msg:\"{HOSTILE}\"; http.method; content:\"GET\"; sid:1;)\n\
         alert tcp any any -> any any (msg:\"refused\"; {HOSTILE}; sid:2;)\n"
    );
    fs::write(folder.path().join("test.rules"), rules).unwrap();
    let check = |what: &str, text: &str| {
        assert!(text.contains("202e"), "{what}: {text}");
        assert!(!text.chars().any(|it| is_unprintable(it) && !"\n\t".contains(it)), "{what}: {text:?}");
    };
    for arguments in [
        "sense -r in.pcap -l . --summary - --set eve.targets=-",
        "rules check",
        "rules check --json",
        "rules profile -r in.pcap",
        "rules profile -r in.pcap --json",
        "rules prune --services ssh -o pruned",
    ] {
        let Finished { stdout, stderr, .. } = run(weir_in(&folder, arguments).args(["-S", "test.rules"]));
        check(arguments, &(stdout + &stderr));
    }
    for log in ["fast.log", "eve.json"] {
        check(log, &fs::read_to_string(folder.path().join(log)).unwrap());
    }
}
