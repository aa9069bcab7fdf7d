//! A rule set shaped like a real one: a few rules that fire, and many that only cost time.

use std::fmt::Write;

use fastrand::Rng;

use super::conversations::{DOMAIN, END_OF_BODY};

const QUIET_RULES: usize = 3000;
const FIRST_SID: usize = 1_000_001;

/// The header and options of the quiet rules, in turn. `@` stands for a made-up word.
const QUIET: [(&str, &str); 10] = [
    ("http any any -> any any", r#"http.uri; content:"/@"; content:".php"; distance:0;"#),
    ("http any any -> any any", r#"http.user_agent; content:"@";"#),
    ("http any any -> any any", r#"file.data; content:"@"; nocase; pcre:"/@\s*=\s*\d+/i";"#),
    ("dns any any -> any any", r#"dns.query; content:"@.invalid"; endswith;"#),
    ("tls any any -> any any", r#"tls.sni; content:"@.invalid"; endswith;"#),
    ("tcp any any -> any any", r#"flow:established; content:"@";"#),
    ("tcp any any -> any 25", r#"flow:established,to_server; content:"Subject|3a| @";"#),
    ("tcp any any -> any 445", r#"flow:established,to_server; content:"@"; depth:200;"#),
    ("tcp any any -> any 1433", r#"flow:established,to_server; content:"@"; nocase;"#),
    ("udp any any -> any 5060", r#"content:"@";"#),
];

/// Rules that Weir and Suricata both load. Some fire on most traffic, synthetic or not.
pub(crate) fn rules() -> String {
    let firing = [
        ("web request", "http any any -> any any", r#"http.method; content:"GET";"#.to_owned()),
        ("web response", "http any any -> any any", r#"http.stat_code; content:"200";"#.to_owned()),
        ("end of a page", "http any any -> any any", format!(r#"file.data; content:"{END_OF_BODY}";"#)),
        ("TLS server name", "tls any any -> any any", r#"tls.sni; content:".";"#.to_owned()),
        ("DNS query", "dns any any -> any any", format!(r#"dns.query; content:"{DOMAIN}"; endswith;"#)),
        ("mail", "tcp any any -> any 25", r#"flow:established,to_server; content:"RCPT TO|3a|"; nocase;"#.to_owned()),
        ("greeting", "tcp any any -> any any", r#"flow:established,to_server; content:"hello, lab";"#.to_owned()),
    ];
    let mut rng = Rng::with_seed(2);
    let quiet = QUIET.iter().cycle().take(QUIET_RULES).map(|&(header, options)| {
        let word: String = (0..rng.usize(7..14)).map(|_| rng.lowercase()).collect();
        ("quiet rule", header, options.replace('@', &word))
    });
    let mut text = "# Synthetic rules, written by `weir lab`. They detect no threat.\n".to_owned();
    for ((message, header, options), sid) in firing.into_iter().chain(quiet).zip(FIRST_SID..) {
        let _infallible = writeln!(text, "alert {header} (msg:\"LAB {message}\"; {options} sid:{sid}; rev:1;)");
    }
    text
}
