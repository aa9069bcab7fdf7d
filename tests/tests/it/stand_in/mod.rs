//! Weir in the place of Suricata: its flags, its suricata.yaml, its tools and its logs.

mod flags;
mod outputs;
mod service;

use std::fs;
use std::path::Path;
use std::process::Command;

use weir_packet::build::Conversation;
use weir_tests::traffic::{timed, write};
use weir_tests::{Finished, run, weir_in};

const RULES: &str = "alert http any any -> any any (msg:\"attack\"; http.uri; content:\"/attack\"; sid:1;)\n";
const BODY: &str = "uid=0(root)\n";

/// A folder with `in.pcap`, which has one HTTP exchange, `test.rules`, and a `suricata.yaml` with this text.
fn prepare(folder: &Path, yaml: &str) {
    let mut talk = Conversation::new("10.0.0.1:40000", "10.0.0.2:80");
    talk.open();
    talk.request(b"GET /attack HTTP/1.1\r\nHost: a.example\r\nX-Forwarded-For: 192.0.2.7\r\n\r\n");
    talk.response(format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{BODY}", BODY.len()).as_bytes());
    talk.close();
    write(folder.join("in.pcap"), &timed(talk.take()));
    fs::write(folder.join("test.rules"), RULES).unwrap();
    fs::write(folder.join("suricata.yaml"), format!("%YAML 1.1\n---\n{yaml}")).unwrap();
}

fn command(folder: &Path, flags: &str) -> Command {
    weir_in(folder, &format!("suricata -c suricata.yaml -l . {flags}"))
}

fn read_capture(folder: &Path, yaml: &str) -> Finished {
    prepare(folder, yaml);
    run(&mut command(folder, "-S test.rules -r in.pcap"))
}
