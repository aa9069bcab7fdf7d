use crate::{rule, whole, with_options};
use weir_packet::TcpFlags;
use weir_packet::build::{Path, Segment, decode, fragments};
use weir_rules::{HeaderRules, RuleSet};

fn path() -> Path {
    Path { ttl: 64, id: 7, ..Path::new("10.0.0.1:40000", "192.0.2.1:80") }
}

fn tcp(flags: u8) -> Vec<u8> {
    let segment = Segment { window: 512, options: vec![2, 4, 5, 0], ..Segment::new(TcpFlags(flags), 100, 200) };
    path().tcp(segment, b"")
}

#[track_caller]
fn assert_tests(frame: &[u8], holding: &str, failing: &str) {
    for (list, expected) in [(holding, true), (failing, false)] {
        for option in list.split(' ') {
            assert_eq!(rule(&format!("{option};")).header_tests[0].holds(&decode(frame)), expected, "{option}");
        }
    }
}

#[test]
fn header_tests_read_their_fields() {
    assert_tests(
        &tcp(0x52),
        "ttl:64 id:7 tos:0 seq:100 ack:200 window:512 tcp.mss:1280 dsize:0 ip_proto:tcp tcpv4-csum:valid ipv4-csum:valid \
         flags:SAE flags:SA,CE flags:S+ flags:*SR flags:!SR fragoffset:0",
        "ttl:<64 window:!512 ip_proto:!6 flags:SA flags:0 flags:+SR flags:*FR flags:!SA itype:!3 sameip ipopts:any \
         udpv4-csum:valid tcpv6-csum:valid ipv4-csum:invalid fragbits:M+",
    );
    assert_tests(
        &path().icmp(8, 0, [0, 5, 0, 6], b"x"),
        "itype:8 icode:0 icmp_id:5 icmp_seq:6 dsize:1",
        "flags:!S ack:0",
    );
    assert_tests(&path().icmp(3, 1, [0, 5, 0, 6], b""), "itype:3 icode:>0", "icmp_id:5");
    assert_tests(
        &fragments(&path().udp(&[0; 40]), 16, 9)[1],
        "fragbits:M fragoffset:16 id:9",
        "fragbits:!M fragoffset:0",
    );
}

#[test]
fn ip_options_are_found() {
    let mut frame = path().udp(b"");
    frame.splice(34..34, [1, 7, 3, 4]);
    (frame[14], frame[17]) = (0x46, frame[17] + 4);
    assert_tests(&frame, "ipopts:rr ipopts:nop ipopts:any ipv4-csum:invalid", "ipopts:lsrr ipopts:eol");
}

#[test]
fn headers_match_protocol_addresses_and_ports() {
    let (segment, ping) = (tcp(0x10), path().icmp(8, 0, [0; 4], b""));
    for (header, expected) in [
        ("tcp $HOME_NET any -> $EXTERNAL_NET 80", [true, false]),
        ("tcp $EXTERNAL_NET 80 -> $HOME_NET any", [false, false]),
        ("tcp $EXTERNAL_NET 80 <> $HOME_NET any", [true, false]),
        ("ip any any -> any any", [true, true]),
        ("ip any any -> any !1", [true, false]),
        ("ipv6 any any -> any any", [false, false]),
        ("icmp 10.0.0.1 any -> any any", [false, true]),
    ] {
        let rule = whole(&format!("alert {header} (sid:1;)"));
        let matches = |frame| rule.transport.matches(&decode(frame)) && rule.endpoints.matches(&decode(frame));
        assert_eq!([matches(&segment), matches(&ping)], expected, "{header}");
    }
}

#[test]
fn the_splitter_forwards_a_bare_ack_when_in_doubt() {
    let could_match = |text: &str| HeaderRules::new(&RuleSet::from_text(text)).could_match(&decode(&tcp(0x10)));
    for (options, expected) in [
        ("window:512; flags:A;", true),
        ("flowbits:isset,a; flow:to_client;", true),
        ("dsize:<5;", true),
        (r#"tcp.hdr; content:"x";"#, true),
        ("geoip:src,NL;", true),
        (r#"sctp.hdr; content:"x";"#, true),
        (r#"content:!"x",depth 1;"#, true),
        (r#"content:!"x"; depth:1;"#, false),
        ("window:513;", false),
        ("flags:S;", false),
        ("dsize:>0;", false),
        (r#"content:"x";"#, false),
        ("urilen:5;", false),
        ("geoip:src,NL; flags:S;", false),
        (r#"lua:a.lua; content:"x";"#, false),
        ("dnp3_func:2;", false),
    ] {
        assert_eq!(could_match(&with_options(options)), expected, "{options}");
    }
    assert!(could_match("alert tcp $THEIRS any -> any any (sid:1;)"));
}

#[test]
fn a_block_list_matches_only_its_addresses() {
    let list =
        |last: u8| String::from_iter((2..=last).map(|n| format!("alert ip any any -> 192.0.{n}.1 any (sid:{n};)\n")));
    let rules = HeaderRules::new(&RuleSet::from_text(list(200)));
    assert_eq!(rules.len(), 199);
    assert!(rules.could_match(&decode(&tcp(0x10))) && rules.could_match(&decode(&tcp(0x02))));
    assert!(!rules.could_match(&decode(&path().reversed().udp(b""))));
}
