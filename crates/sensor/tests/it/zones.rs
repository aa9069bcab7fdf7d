//! Rules are indexed by whether a packet's ends are in the network that most of them name. That changes no match.

use super::*;

/// As a rule spells it, and whether it has the address that ends in a number.
type Set = (&'static str, fn(u8) -> bool);

const SETS: [Set; 5] = [
    ("10.0.0.0/30", |host| host < 4),
    ("!10.0.0.0/30", |host| host >= 4),
    ("[10.0.0.3,10.0.0.4]", |host| host == 3 || host == 4),
    ("10.0.0.1", |host| host == 1),
    ("any", |_| true),
];

#[test]
fn every_kind_of_header_matches_its_own_addresses_in_every_zone() {
    let pairs = SETS.iter().flat_map(|source| SETS.iter().map(move |destination| (source, destination)));
    let headers = Vec::from_iter(pairs.flat_map(|pair| ["->", "<>"].map(|arrow| (pair, arrow))));
    for options in [r#"content:"evil-marker";"#, r#"content:"e"; depth:1;"#, "dsize:11;", ""] {
        let rules = String::from_iter((1..).zip(&headers).map(|(sid, ((source, destination), arrow))| {
            format!("alert udp {} any {arrow} {} any ({options} sid:{sid};)\n", source.0, destination.0)
        }));
        for (from, to) in [1, 2, 3, 4, 5].into_iter().flat_map(|from| [1, 3, 4, 5].map(|to| (from, to))) {
            let expected = (1..).zip(&headers).filter(|(_, ((source, destination), arrow))| {
                source.1(from) && destination.1(to) || *arrow == "<>" && source.1(to) && destination.1(from)
            });
            let frame = Path::new(&format!("10.0.0.{from}:999"), &format!("10.0.0.{to}:888")).udp(b"evil-marker");
            let mut bench = Bench::with(&rules, |config| config.detect.packet_alerts = 100);
            assert_eq!(
                bench.feed(&[frame]).sids(),
                Vec::from_iter(expected.map(|it| it.0)),
                "{from} to {to}: {options}"
            );
        }
    }
}
