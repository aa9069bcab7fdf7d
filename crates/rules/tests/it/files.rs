use crate::{sids, whole};
use std::path::Path;
use weir_packet::Address;
use weir_rules::{Cause, Config, Error, RuleSet, Step, ThresholdKind};
use weir_testkit::folder_with;

fn config(path: impl AsRef<Path>) -> Config {
    Config { files: vec![path.as_ref().into()], ..Config::default() }
}

fn address(text: &str) -> u128 {
    Address::from(text.parse::<std::net::IpAddr>().unwrap()).0
}

#[test]
fn any_editor_gives_the_same_rules() {
    let clean = "# note\nalert tcp any any -> any 80 (msg:\"café\"; \\\n content:\"a b\"; sid:1;)\nalert ip any any -> any any (sid:2;)\n";
    let utf16 = |order: fn(u16) -> [u8; 2]| format!("\u{feff}{clean}").encode_utf16().flat_map(order).collect();
    let variants: [Vec<u8>; 9] = [
        clean.replace('\n', "\r\n").into(),
        clean.replace('\n', "\r").into(),
        clean.replace('\n', " \t\n").into(),
        clean.replace("any ", "any\t").replace("; ", ";\t").into(),
        clean.trim_end().into(),
        format!("\u{feff}{clean}").into(),
        clean.chars().map(|c| c as u8).collect(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ];
    let folder = folder_with(&[("a.rules", clean)]);
    let expected = RuleSet::load(&config(folder.path())).unwrap();
    assert_eq!((sids(&expected), expected.rules()[0].info.msg.as_str()), (vec![1, 2], "café"));
    for variant in variants {
        std::fs::write(folder.path().join("a.rules"), &variant).unwrap();
        assert_eq!(
            RuleSet::load(&config(folder.path())).unwrap().rules(),
            expected.rules(),
            "{}",
            variant.escape_ascii()
        );
    }
}

#[test]
fn latin1_contents_keep_their_bytes() {
    let set = RuleSet::from_text(b"alert ip any any -> any any (content:\"\xe9\"; sid:1;)");
    assert!(matches!(&set.rules()[0].searches[0].steps[0], Step::Content(content) if content.bytes == [0xe9]));
}

#[test]
fn the_highest_rev_wins() {
    let line = |rev| format!("alert ip any any -> any any (sid:1; rev:{rev};)\n");
    let set = RuleSet::from_text([1, 3, 2].map(line).concat() + "alert ip any any -> any any (gid:2; sid:1;)");
    assert_eq!(Vec::from_iter(set.rules().iter().map(|rule| rule.info.rev)), [3, 0]);
    assert_eq!(Vec::from_iter(set.warnings().iter().map(|warning| warning.location.line)), [1, 3]);
    assert!(set.refusals().is_empty());
}

#[test]
fn lists_nest_and_negate() {
    let ends =
        whole("alert tcp [10.0.0.0/8, ![10.1.0.0/255.255.0.0, 10.2.0.1-10.2.0.9]] [1:9,!5] -> ::/0 !:1023 (sid:1;)")
            .endpoints;
    let inside =
        ["10.0.0.1", "10.1.2.3", "10.2.0.9", "10.2.0.10", "11.0.0.0"].map(|text| ends.source.contains(address(text)));
    assert_eq!(inside, [true, false, false, true, false]);
    assert!(ends.destination.contains(address("2001:db8::1")) && !ends.destination.contains(address("1.2.3.4")));
    assert_eq!(
        (ends.source_ports.ranges(), ends.destination_ports.ranges()),
        (&[(1, 4), (6, 9)][..], &[(1024, 65535)][..])
    );
}

#[test]
fn variables_come_from_defaults_rules_vars_and_config_in_rising_order() {
    let folder = folder_with(&[
        (
            "a.rules",
            "portvar A 1\nportvar B 1\nportvar C 1\nalert tcp $EXTERNAL_NET any -> any [$A,$B,$C,$SSH_PORTS] (sid:1;)",
        ),
        (
            "suricata.yaml",
            "%YAML 1.1\n---\ninclude: [more.yaml]\nvars:\n  port-groups:\n    B: 2\n    C: \"2\"\nx: {B: 9}\nx: 1\n",
        ),
        ("more.yaml", "vars.address-groups.HOME_NET: [192.0.2.0/24, 198.51.100.1]\n"),
        (
            "snort.conf",
            "ipvar HOME_NET [192.0.2.0/24,198.51.100.1]\nportvar B 2 # why\nvar RULE_PATH ../r\npreprocessor x\n",
        ),
    ]);
    for vars in ["suricata.yaml", "snort.conf"] {
        let variables = [("C".into(), "3".into())].into();
        let set = RuleSet::load(&Config { vars: Some(folder.path().join(vars)), variables, ..config(folder.path()) })
            .unwrap();
        let ends = &set.rules()[0].endpoints;
        assert_eq!(ends.destination_ports.ranges(), [(1, 3), (22, 22)]);
        assert!(ends.source.contains(address("10.0.0.1")) && !ends.source.intersects(&set.home_net()));
        assert!(set.home_net().contains(address("198.51.100.1")));
    }
}

#[test]
fn bad_input_is_an_error_that_names_it() {
    let folder = folder_with(&[("binary", "\x01\0\0"), ("empty.yaml", "a: 1")]);
    let fails = |config: Config, words: &str| {
        let error: Error = RuleSet::load(&config).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    };
    fails(config(folder.path().join("absent")), "absent: No such file");
    fails(config(folder.path().join("binary")), "binary: not a text file");
    fails(config(folder.path()), "no *.rules file");
    fails(Config { vars: Some(folder.path().join("empty.yaml")), ..Config::default() }, "no variables found");
    fails(
        Config { variables: [("HOME_NET".into(), "10.0.0.300".into())].into(), ..Config::default() },
        "HOME_NET: expected an address",
    );
}

#[test]
fn includes_are_read_once_and_to_a_limit() {
    let folder = folder_with(&[
        ("main", "var P .\ninclude $P/a\ninclude absent\ninclude 0"),
        ("a", "include main\nalert ip any any -> any any (sid:1;)"),
    ]);
    (0..20).for_each(|n| std::fs::write(folder.path().join(n.to_string()), format!("include {}", n + 1)).unwrap());
    let set = RuleSet::load(&config(folder.path().join("main"))).unwrap();
    assert_eq!(sids(&set), [1]);
    assert_eq!(Vec::from_iter(set.refusals().iter().map(|refusal| refusal.cause)), [Cause::File, Cause::Limit]);
}

#[test]
fn classification_and_threshold_files_beside_the_rules_apply() {
    let own = "threshold:type limit, track by_src, count 1, seconds 1;";
    let rules = [(1, own), (2, own), (3, "")]
        .map(|(sid, own)| format!("alert ip any any -> any any ({own} classtype:mine; sid:{sid};)\n"));
    let folder = folder_with(&[
        ("a.rules", &rules.concat()),
        ("classification.config", "config classification: mine,My own, 2\n"),
        (
            "threshold.config",
            "threshold gen_id 0, sig_id 0, type threshold, track by_rule, count 5, seconds 9\n\
             event_filter gen_id 1, sig_id 1, type both, track by_dst, count 2, seconds 9\n\
             suppress gen_id 1, sig_id 2, track by_src, ip [10.0.0.1, 10.0.0.2]\nsuppress gen_id 1, sig_id 99\n",
        ),
    ]);
    let set = RuleSet::load(&config(folder.path().join("a.rules"))).unwrap();
    let kinds: Vec<_> = set.rules().iter().flat_map(|rule| &rule.thresholds).map(|threshold| threshold.kind).collect();
    assert_eq!(kinds, [ThresholdKind::Both, ThresholdKind::Limit, ThresholdKind::Every]);
    assert!(set.rules()[1].suppressions[0].addresses.contains(address("10.0.0.2")));
    assert_eq!((&*set.rules()[0].info.category, set.rules()[0].info.priority), ("My own", 2));
    assert_eq!((set.refusals().len(), set.warnings().len()), (0, 1));
}

#[test]
fn datasets_load_once_and_name_a_bad_line() {
    let rules = "alert dns any any -> any any (dns.query; dataset:isset,names,type string,load names; sid:1;)\n\
                 alert tls any any -> any any (tls.sni; dataset:isnotset,names; sid:2;)\n\
                 alert ip any any -> any any (ip.src; dataset:isset,hosts,type ip,load hosts; sid:3;)\n\
                 alert ip any any -> any any (ip.src; dataset:isset,bad,type ipv4,load hosts; sid:4;)";
    let folder =
        folder_with(&[("a.rules", rules), ("names", "YS5leGFtcGxl\r\nYg==\r\nYg=="), ("hosts", "192.0.2.1\n::1\n")]);
    let set = RuleSet::load(&config(folder.path())).unwrap();
    let sets = Vec::from_iter(set.rules().iter().map(|rule| match &rule.searches[0].steps[0] {
        Step::InSet { set, .. } => set.clone(),
        _ => panic!(),
    }));
    assert!(std::sync::Arc::ptr_eq(&sets[0], &sets[1]) && sets[0].len() == 2);
    assert!(sets[0].contains(b"a.example") && !sets[0].contains(b"a") && sets[2].contains(&[192, 0, 2, 1]));
    assert!(set.refusals()[0].reason.ends_with("hosts:2: expected an IPv4 address"));
}
