use crate::sids;
use weir_rules::{Label, RuleSet, Selection, Service, Verdict};

const RULES: &str = r#"portvar MAIL 25
alert smtp any any -> $HOME_NET any (msg:"ET EXPLOIT a"; flow:to_server; flowbits:isset,second; sid:1;)
alert tcp $HOME_NET $MAIL -> any any (msg:"SERVER-MAIL b"; flow:to_client; metadata:severity Low; sid:2;)
alert tcp $EXTERNAL_NET any -> $HOME_NET 3306 (msg:"ET SQL c"; flow:to_server; sid:3;)
alert http $HOME_NET any -> $EXTERNAL_NET any (msg:"ET MALWARE d"; flow:to_server; sid:4;)
alert http any any -> any any (flowbits:isset,first; flowbits:set,second; sid:5;)
alert ssh $EXTERNAL_NET any -> $HOME_NET any (flow:to_server; flowbits:set,first; sid:6;)
alert udp $EXTERNAL_NET any -> $HOME_NET 161 (flowbits:set,unread; sid:7;)
alert icmp any any -> any any (itype:8; classtype:icmp-event; sid:8;)
"#;

fn for_services(names: &[&str]) -> Selection {
    Selection { services: Some(names.iter().map(|name| name.parse().unwrap()).collect()), ..Selection::default() }
}

fn kept(selection: &Selection) -> Vec<u32> {
    sids(&RuleSet::from_text(RULES).pruned(selection))
}

#[test]
fn services_keep_their_rules_and_the_chain_of_setters() {
    use Verdict::*;
    let verdicts = for_services(&["mail"]).judge(&RuleSet::from_text(RULES));
    assert_eq!(verdicts, [Kept, Kept, OtherService, OtherService, Needed, Needed, OtherService, Kept]);
    assert_eq!(kept(&for_services(&["25/tcp"])), [1, 2, 5, 6, 8]);
    assert_eq!(kept(&for_services(&["3306", "snmp"])), [3, 7, 8]);
    assert_eq!(kept(&for_services(&["ssh:2222/tcp"])), [6, 8]);
    assert_eq!(kept(&for_services(&["9999/tcp"])), [1, 4, 5, 6, 8]);
    assert!("smpt".parse::<Service>().is_err() && "9-1".parse::<Service>().is_err());
}

#[test]
fn a_host_keeps_its_client_rules() {
    let host = |tcp: &[u16]| Selection {
        services: Some(vec![Service::on_ports(tcp.iter().copied(), [])]),
        keep_clients: true,
        ..Selection::default()
    };
    assert_eq!(kept(&host(&[])), [1, 2, 4, 5, 6, 8]);
    assert_eq!(kept(&host(&[3306])), [1, 2, 3, 4, 5, 6, 8]);
}

#[test]
fn labels_select_and_exclude() {
    let only = ["sql", "SERVER", "icmp-event"].map(|name| Label::Category(name.into())).to_vec();
    assert_eq!(kept(&Selection { only: only.clone(), ..Selection::default() }), [2, 3, 8]);
    let without = vec![Label::Metadata { key: "severity".into(), value: Some("low".into()) }];
    assert_eq!(kept(&Selection { only, without, ..Selection::default() }), [3, 8]);
}

#[test]
fn the_written_file_loads_and_keeps_what_another_sensor_may_run() {
    let set = RuleSet::from_text(format!("{RULES}alert udp any any -> any any (lua:a; flowbits:isset,unread; sid:9;)"));
    let mut file = Vec::new();
    set.write_kept(&for_services(&["smtp"]).judge(&set), &mut file).unwrap();
    let written = RuleSet::from_text(file);
    assert_eq!(sids(&written), [1, 2, 5, 6, 7, 8]);
    assert_eq!(Vec::from_iter(written.refusals().iter().map(|refusal| refusal.sid)), [Some(9)]);
}
