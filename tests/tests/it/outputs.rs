//! What a run does to the files that are there already, and what it says about settings that it cannot use.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Stdio;

use tempfile::TempDir;
use weir_tests::traffic::{self, canary_rules};
use weir_tests::{Process, run, scratch, weir_in};

/// A folder with `in.pcap`, `rules/canary.rules`, `weir.toml` and an empty `out`.
fn folder_with_inputs() -> TempDir {
    let folder = scratch();
    for name in ["rules", "out"] {
        fs::create_dir(folder.path().join(name)).unwrap();
    }
    traffic::write(folder.path().join("in.pcap"), &traffic::sample(8));
    fs::copy(canary_rules(), folder.path().join("rules/canary.rules")).unwrap();
    fs::write(folder.path().join("weir.toml"), "version = 1\n").unwrap();
    folder
}

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn no_output_overwrites_an_input_through_any_kind_of_link() {
    let outputs = [
        ("out/sensor-0.pcap", "split --to pcap:out"),
        ("out/sensor-0.link113.pcap", "split --to pcap:out"),
        ("out/eve.json", "sense -l out"),
        ("out/fast.log", "sense -l out"),
        ("out/other.json", "sense --set eve.targets=out/other.json"),
        ("out/shunted.json", "split --to null -l out --set shunt.log=true"),
        ("out/summary.json", "split --to null --summary out/summary.json"),
    ];
    let folder = folder_with_inputs();
    for input in ["in.pcap", "rules/canary.rules", "weir.toml"].map(|name| folder.path().join(name)) {
        let before = fs::read(&input).unwrap();
        for ((output, arguments), is_hard) in outputs.iter().flat_map(|output| [(output, true), (output, false)]) {
            let link = folder.path().join(output);
            if is_hard { fs::hard_link(&input, &link) } else { symlink(&input, &link) }.unwrap();
            run(&mut weir_in(&folder, &format!("{arguments} -r in.pcap -S rules -c weir.toml")))
                .failure(2, &[output, "is an input"]);
            assert!(fs::read(&input).unwrap() == before, "{arguments} changed {}", input.display());
            fs::remove_file(link).unwrap();
        }
    }
}

#[test]
fn no_report_overwrites_an_input_through_any_kind_of_link() {
    let reports = [
        ("out/pruned", "rules prune --services ssh -o out/pruned", 1),
        ("out/summary.json", "verify -r in.pcap --summary out/summary.json", 2),
        ("out/recommended.toml", "lab filter -o out", 2),
        ("out/report.html", "lab filter -o out", 2),
    ];
    let folder = folder_with_inputs();
    fs::write(folder.path().join("vars.yaml"), "vars: {address-groups: {HOME_NET: any}}\n").unwrap();
    let config = "version = 1\ncapture.files = ['in.pcap']\n[[group]]\nto = ['null']\n";
    fs::write(folder.path().join("weir.toml"), config).unwrap();
    for input in ["in.pcap", "rules/canary.rules", "vars.yaml", "weir.toml"].map(|name| folder.path().join(name)) {
        let before = fs::read(&input).unwrap();
        for ((output, arguments, code), is_hard) in reports.iter().flat_map(|it| [(it, true), (it, false)]) {
            let link = folder.path().join(output);
            if is_hard { fs::hard_link(&input, &link) } else { symlink(&input, &link) }.unwrap();
            run(&mut weir_in(&folder, &format!("{arguments} -S rules --vars vars.yaml -c weir.toml")))
                .failure(*code, &[output, "input"]);
            assert!(fs::read(&input).unwrap() == before, "{arguments} changed {}", input.display());
            fs::remove_file(link).unwrap();
        }
    }
}

#[test]
fn the_files_that_rules_name_are_inputs_too() {
    let folder = folder_with_inputs();
    let files = [
        ("main.rules", "include included\n"),
        ("included", "alert dns any any -> any any (dns.query; dataset:isset,l,type string,load list; sid:1;)\n"),
        ("list", "eA==\n"),
    ];
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    for (name, text) in files {
        for output in ["--summary ", "--set eve.targets="] {
            run(&mut weir_in(&folder, &format!("sense -r in.pcap -S main.rules {output}{name}")))
                .failure(2, &["is an input"]);
        }
        assert_eq!(fs::read_to_string(folder.path().join(name)).unwrap(), text);
    }
}

#[test]
fn captures_in_a_folder_and_on_standard_input_are_inputs_but_logs_beside_them_are_not() {
    let folder = folder_with_inputs();
    let recording = folder.path().join("out/sensor-0.pcap");
    fs::copy(folder.path().join("in.pcap"), &recording).unwrap();
    run(&mut weir_in(&folder, "split -r out --to pcap:out")).failure(2, &["is an input"]);
    let input = Stdio::from(File::open(&recording).unwrap());
    Process::spawn_with(&mut weir_in(&folder, "split -r - --to pcap:out"), input, None)
        .wait()
        .failure(2, &["is an input"]);
    for _ in 0..2 {
        run(&mut weir_in(&folder, "sense -r out -S rules -l out --summary out/summary.json")).success();
    }
    run(&mut weir_in(&folder, "sense -r out -S rules -l out --summary out/eve.json")).failure(2, &["another output"]);
    assert_eq!(traffic::read(recording), traffic::sample(8));
}

#[test]
fn a_run_with_fewer_sensors_leaves_no_older_file_looking_current() {
    let folder = folder_with_inputs();
    let out = folder.path().join("out");
    run(&mut weir_in(&folder, "split -r in.pcap -n 4 --to pcap:out")).success();
    let third = fs::read(out.join("sensor-2.pcap")).unwrap();
    fs::write(out.join("sensor-0.link113.pcap"), &third).unwrap();

    run(&mut weir_in(&folder, "split -r absent.pcap -n 2 --to pcap:out")).failure(1, &["absent.pcap"]);
    assert_eq!(names(&out).iter().filter(|name| name.ends_with(".pcap")).count(), 5, "a failed start renames nothing");

    let stderr = run(&mut weir_in(&folder, "split -r out/sensor-3.pcap -n 2 --to pcap:out")).success().stderr;
    assert!(stderr.contains("out/sensor-2.pcap is from an earlier run, and is now out/sensor-2.pcap.old"), "{stderr}");
    assert!(stderr.contains("out/sensor-3.pcap is from an earlier run, and keeps its name"), "{stderr}");
    let expected =
        ["sensor-0.link113.pcap.old", "sensor-0.pcap", "sensor-1.pcap", "sensor-2.pcap.old", "sensor-3.pcap"];
    assert_eq!(names(&out), expected);
    assert!(fs::read(out.join("sensor-2.pcap.old")).unwrap() == third);
}

#[test]
fn a_start_that_fails_keeps_the_output_of_the_run_before() {
    let folder = folder_with_inputs();
    run(&mut weir_in(&folder, "split -r in.pcap --to pcap:out --for recorder")).success();
    run(&mut weir_in(&folder, "split -r in.pcap --to pcap:out pcap:in.pcap/below")).failure(1, &["in.pcap/below"]);
    assert_eq!(traffic::read(folder.path().join("out")), traffic::sample(8));
}

#[test]
fn a_job_whose_recording_is_deleted_fails() {
    let folder = folder_with_inputs();
    let (input, mut feed) = std::io::pipe().unwrap();
    let mut weir = Process::spawn_with(&mut weir_in(&folder, "split -r - --to pcap:out"), input.into(), None);
    std::io::Write::write_all(&mut feed, &traffic::pcap(&traffic::sample(1))).unwrap();
    weir_tests::wait_until("there is a recording", || folder.path().join("out/sensor-0.pcap").exists());
    fs::remove_dir_all(folder.path().join("out")).unwrap();
    drop(feed);
    weir.wait().failure(1, &["out/sensor-0.pcap", "deleted during the run"]);
}

#[test]
fn settings_that_a_run_cannot_use_are_named_and_not_refused() {
    let folder = folder_with_inputs();
    for (arguments, name) in [
        ("sense -l out --set shunt.encrypted=true", "shunt.encrypted"),
        ("sense -l out --set shunt.after=1MiB", "shunt.after"),
        ("sense -l out --set filter.dedup=true", "filter.dedup"),
        ("split --to null --for recorder --shunt", "--shunt"),
        ("split --to null --set sensor.workers=2", "sensor.workers"),
        ("split --to null --set stream.depth=2MiB", "stream.depth"),
    ] {
        let stderr = run(&mut weir_in(&folder, &format!("{arguments} -r in.pcap -S rules"))).success().stderr;
        let warnings: Vec<_> = stderr.lines().filter(|line| line.contains("has no effect")).collect();
        assert!(matches!(warnings[..], [warning] if warning.contains(name)), "{arguments}: {stderr}");
    }
    let config = "version = 1\ncapture.files = ['in.pcap']\nflow.max = 9\n[[group]]\nto = ['null']\n";
    fs::write(folder.path().join("weir.toml"), config).unwrap();
    let stderr = run(&mut weir_in(&folder, "check -c weir.toml")).success().stderr;
    assert!(stderr.contains("weir.toml:3:6: flow.max: has no effect"), "{stderr}");
}
