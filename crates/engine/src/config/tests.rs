use std::path::Path;

use weir_splitter::{FilterMode, LocalityPolicy};

use super::*;

const HEAD: &str = "version = 1\ncapture.interfaces = [\"tap\"]\n";
const GROUP: &str = "[[group]]\nto = [\"null\"]\n";

fn build(body: &str, sets: &[&str]) -> Result<Config, String> {
    let mut settings = Settings::from_text("weir.toml", &format!("{HEAD}{body}")).map_err(|e| e.to_string())?;
    sets.iter().try_for_each(|set| settings.set(set)).and_then(|()| settings.build()).map_err(|e| e.to_string())
}

#[test]
fn an_error_points_at_its_line_and_suggests_the_key() {
    for (body, expected) in [
        (
            "[locality]\ntimout = \"1s\"",
            "weir.toml:4:1: locality.timout: unknown key `timout`; did you mean `timeout`?",
        ),
        ("[localty]", "weir.toml:3:2: localty: unknown key `localty`; did you mean `locality`?"),
        (
            "capture.interface = []",
            "weir.toml:3:9: capture.interface: unknown key `interface`; did you mean `interfaces`?",
        ),
        ("[[groups]]", "weir.toml:3:3: groups: unknown key `groups`; did you mean `group`?"),
        ("[group]", "weir.toml:3:2: group: write each group as [[group]]"),
        (
            "[[group]]\nto = [\"null\"]\nfilter.mode = \"of\"",
            "weir.toml:5:8: group.0.filter.mode: unknown value `of`; did",
        ),
        (
            "[[group]]\nto = [\"null\",\n \"pacp:x\"]",
            "weir.toml:5:2: group.0.to.1: pacp:x: unknown sink `pacp`; did you",
        ),
        ("[[group]]\nto = [\"iface:a,wieght=2\"]", "unknown key `wieght`; did you mean `weight`?"),
        ("[[group]]\nname = \"x\"", "weir.toml:3:1: group.0.to: the group has no sensor"),
        ("[[group]]\nto = [\"iface:a\"]\ncount = 4", "weir.toml:5:1: group.0.count: an iface or vxlan sink is one"),
        ("[[group]]\nto = [\"pcap:d\", \"pcap:d\"]", "two sensors would write to pcap:d/sensor-0.pcap"),
        ("[[group]]\nbpf = \"prot 80\"", "weir.toml:4:1: group.0.bpf: "),
        (
            "[[group]]\nsupervise.command = [\"x\", \"{ifac}\"]",
            "command: unknown placeholder `ifac`; did you mean `iface`?",
        ),
        ("inline.ports = [\"a\", \"b\"]\n[[group]]\nto = [\"iface:b\"]", "this is an inline port"),
        ("locality.buffers = 0", "weir.toml:3:10: locality.buffers: must be 1 to"),
        ("capture.ring_size = \"1KiB\"", "weir.toml:3:9: capture.ring_size: must be from"),
        ("control.http = \"9747\"", "weir.toml:3:9: control.http: expected an address and port"),
        ("x = \"open", "weir.toml:3:10: "),
        ("log.dir =\u{a0}\"x\"", "the line has U+00A0 for a plain space"),
        ("```", "remove the Markdown fence"),
        ("health.max_loss = \"0.5\"", "expected a number, without quotes"),
        ("capture.threads = \"2\"", "expected a whole number, without quotes"),
    ] {
        let error = build(body, &[]).unwrap_err();
        assert!(error.contains(expected), "{body}\n{error}");
    }
    assert!(build(&GROUP.repeat(2), &[]).unwrap_err().contains("another group is named `main`"));
    assert!(Settings::from_text("f", "version = '1'").unwrap().build().unwrap_err().to_string().contains("quotes"));
    assert!(Settings::from_text("f", "").unwrap_err().to_string().contains("must begin with `version = 1`"));
    assert!(
        Settings::from_text("f", "version = 2").unwrap().build().unwrap_err().to_string().starts_with("f:1:1: version")
    );
}

#[test]
fn set_takes_shell_words_and_is_blamed_for_its_own_errors() {
    let sets = [
        "filter.mode=off",
        "group.main.count=3",
        "locality.size=4096",
        "locality.unbuffered=53",
        "capture.interfaces=a",
    ];
    let config =
        build(GROUP, &[&sets[..], &["rules.variables.HTTP_PORTS=[80,8080]", "balance.secret=1234"]].concat()).unwrap();
    let Group { stages, members, .. } = &config.groups[0];
    assert_eq!((stages.filter.mode, members.len(), stages.locality.size.as_u64()), (FilterMode::Off, 3, 4096));
    assert_eq!((&stages.locality.unbuffered[..], stages.balance.secret.as_deref()), (&[53][..], Some("1234")));
    assert_eq!((&*config.capture.interfaces[0], &*config.rules.variables["HTTP_PORTS"]), ("a", "[80,8080]"));
    for (set, expected) in [
        ("filtr.mode=off", "unknown key `filtr`; did you mean `filter`?"),
        ("filter.dedup=maybe", "invalid type: string \"maybe\", expected a boolean"),
        ("locality.buffers=0", "must be 1 to 255"),
        ("group.ids.count=2", "the list has no entry `ids`"),
        ("filter.mode", "expected KEY=VALUE, such as filter.mode=off"),
    ] {
        assert_eq!(build(GROUP, &[set]).unwrap_err(), format!("--set {set}: {expected}"));
    }
}

#[test]
fn a_groups_profile_stands_between_the_top_level_and_its_own_tables() {
    let top = "filter = { mode = \"stateless\", dedup = true }\nshunt.after = \"1MiB\"\nsink.rate = \"1Gbit\"\n";
    let group = |name: &str, keys: &str| format!("{GROUP}name = \"{name}\"\n{keys}\n");
    let groups = [
        group("a", "sink.rate = \"2Gbit\""),
        group("b", "profile = \"zeek\"\nlocality.policy = \"d\""),
        group("c", "profile = \"recorder\""),
    ];
    let config = build(&(top.to_owned() + &groups.concat()), &[]).unwrap();
    let seen = config.groups.iter().map(|Group { stages: s, members, .. }| {
        (s.filter.mode, s.filter.dedup, s.shunt.after.is_some(), s.locality.policy, members[0].sink.rate.unwrap().0)
    });
    let expected = [
        (FilterMode::Stateless, true, true, LocalityPolicy::Td, 2_000_000_000),
        (FilterMode::Off, true, true, LocalityPolicy::D, 1_000_000_000),
        (FilterMode::Off, false, false, LocalityPolicy::Off, 1_000_000_000),
    ];
    assert_eq!(seen.collect::<Vec<_>>(), expected);
    let config = build(GROUP, &["profile=zeek", "filter.mode=safe"]).unwrap();
    let stages = &config.groups[0].stages;
    assert_eq!((stages.filter.mode, stages.locality.policy), (FilterMode::Safe, LocalityPolicy::Off));
}

#[test]
fn members_get_names_and_their_own_placeholders() {
    let body = r#"
        log.dir = "/logs"
        [[group]]
        name = "ids"
        to = ["iface:eth3,mac=02:00:00:00:00:01,weight=2", "vxlan:[2001:db8::1],probe=http://{host}/up", "pcap:a,b"]
        supervise = { count = 2, command = ["ids", "-i", "{iface}", "-l", "{dir}"] }
        health.eve = "/logs/{group}-{name}.json"
    "#;
    let members = build(body, &[]).unwrap().groups.remove(0).members;
    let names: Vec<_> = members.iter().map(|member| member.name.as_str()).collect();
    assert_eq!(names, ["sensor-0", "sensor-1", "eth3-02:00:00:00:00:01", "[2001:db8::1]:4789", "sensor-2"]);
    let Target::Veth { ours, theirs, .. } = &members[1].target else { panic!("{:?}", members[1]) };
    assert_eq!(members[1].process.as_ref().unwrap().command, ["ids", "-i", theirs, "-l", "/logs/ids/sensor-1"]);
    assert!(ours.len() + 2 <= 15, "an index of three digits must fit an interface name");
    assert_eq!(members[1].monitor.eve.as_deref(), Some(Path::new("/logs/ids-sensor-1.json")));
    assert_eq!(members[2].weight, 2);
    let probe = Probe { address: "[2001:db8::1]:80".into(), http_path: Some("/up".into()) };
    assert_eq!(members[3].monitor.probe, Some(probe));
    assert_eq!(members[4].target, Target::Pcap("a,b/sensor-0.pcap".into()));
}

#[test]
fn files_as_editors_save_them_give_the_same_config() {
    let folder = weir_testkit::scratch();
    let load = |bytes: &[u8]| {
        let path = folder.path().join("weir.toml");
        std::fs::write(&path, bytes).unwrap();
        Settings::from_file(&path).and_then(|settings| settings.build())
    };
    let clean = format!("{HEAD}{GROUP}");
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let windows = format!("\u{feff}{}", clean.trim_end().replace('\n', " \t\r\n"));
    for bytes in [windows.as_bytes(), &utf16, &[b"# caf\xe9\n", clean.as_bytes()].concat()] {
        assert_eq!(load(bytes).unwrap(), load(clean.as_bytes()).unwrap());
    }
    let error = load(&[HEAD.as_bytes(), b"log.dir = \"caf\xe9\""].concat()).unwrap_err().to_string();
    assert!(error.contains(":3:5: log.dir: this value is not valid UTF-8"), "{error}");
    assert!(load(&vec![b'#'; 2 << 20]).unwrap_err().to_string().contains("larger than 1 MiB"));
}

#[test]
fn a_key_that_the_run_cannot_use_is_named() {
    let files = ["capture.interfaces=[]", "capture.files=in.pcap"];
    let sense = [&files[..], &["sensor.alone=true"]].concat();
    let recorder = format!("{GROUP}profile = \"recorder\"");
    let cases: [(&str, &[&str], &str, &str); 9] = [
        ("", &sense, "shunt.encrypted=true", "files go straight to the bundled sensor"),
        ("", &sense, "filter.dedup=true", "files go straight to the bundled sensor"),
        ("", &["sensor.alone=true"], "filter.mode=stateless", "every group"),
        (GROUP, &["profile=recorder"], "shunt.encrypted=true", "shunt.protocols is empty"),
        (&recorder, &[], "shunt.after=1MiB", "every group"),
        (GROUP, &[], "stream.depth=1MiB", "no group has the bundled sensor"),
        (GROUP, &[], "sensor.workers=2", "no group has the bundled sensor"),
        (GROUP, &[], "group.main.sink.rotate.size=1GiB", "no sink here reads it"),
        (GROUP, &files, "capture.ring_size=8MiB", "the input is files"),
    ];
    for (body, base, set, reason) in cases {
        assert_eq!(build(body, base).unwrap().ignored_keys(), [""; 0], "{set}");
        let config = build(body, &[base, &[set]].concat()).unwrap();
        let [warning] = config.ignored_keys() else { panic!("{set}: {:?}", config.ignored_keys()) };
        assert!(warning.starts_with(&format!("--set {set}: has no effect, because {reason}")), "{warning}");
    }
    let config = build(&format!("eve.payload = true\n{GROUP}"), &[]).unwrap();
    assert!(config.ignored_keys()[0].starts_with("weir.toml:3:5: eve.payload: has no effect"));
    let used = build("[[group]]\nto = [\"sensor\"]", &["shunt.after=1MiB", "filter.dedup=true", "sensor.workers=2"]);
    assert_eq!(used.unwrap().ignored_keys(), [""; 0]);
}

#[test]
fn every_kind_in_the_sink_table_can_be_named_and_displays_as_it_was_written() {
    for kind in weir_io::SINK_KINDS {
        let written = kind.usage().replace("PORT", "9");
        let config = build(&format!("[[group]]\nto = [{written:?}]"), &[]).unwrap();
        let target = &config.groups[0].members[0].target;
        assert_eq!(target.sink().kind(), kind);
        assert!(target.to_string().starts_with(&written), "{target}");
    }
}

#[test]
fn a_further_log_may_ask_for_all_records() {
    let config =
        build(&format!("{GROUP}[[eve.output]]\ntarget = \"all.json\"\nrecords.types = [\"all\"]"), &[]).unwrap();
    assert!(weir_eve::event_types().all(|name| config.eve.outputs[0].records.has(name)));
}

#[test]
fn a_fault_in_an_inherited_key_is_blamed_on_the_flag_that_set_it() {
    let mut settings = Settings::default();
    settings.put("capture.files", vec!["link.pcap"], "-r");
    settings.put("triage.enabled", true, "--triage");
    settings.only_group(&["null"], 1);
    let error = settings.build().unwrap_err().to_string();
    assert!(error.starts_with("--triage: triage needs the rules"), "{error}");
}
