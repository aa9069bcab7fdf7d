//! The files under `deploy/`, with the programs that they start.

use std::fs;
use std::process::Command;

use weir_tests::{events, repository, require, run, scratch, traffic, weir};

#[test]
fn systemd_does_not_restart_a_service_whose_config_is_bad() {
    let unit = fs::read_to_string(repository().join("deploy/systemd/weir.service")).unwrap();
    let value = |key: &str| unit.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
    // systemd.service(5): RestartPreventExitStatus has no effect on the processes of ExecStartPre.
    assert_eq!(value("ExecStartPre"), None);
    let folder = scratch();
    let config = folder.path().join("weir.toml");
    fs::write(&config, "version = 1\ncaptur.interfaces = ['tap']\n").unwrap();
    let start = value("ExecStart").unwrap().replace("/etc/weir/weir.toml", config.to_str().unwrap());
    let final_status = value("RestartPreventExitStatus").unwrap().parse().unwrap();
    run(weir().args(start.split(' ').skip(1))).failure(final_status, &["captur"]);
}

#[test]
fn the_suricata_pods_need_no_file_outside_their_config_map() {
    require!(Root, Program("unshare"), Program("suricata"));
    let (folder, manifests) = (scratch(), repository().join("deploy/kubernetes"));
    let kustomization = fs::read_to_string(manifests.join("kustomization.yaml")).unwrap();
    let listed = kustomization.split_once("files: [").unwrap().1.split_once(']').unwrap().0;
    let config_map = folder.path().join("etc/weir");
    fs::create_dir_all(&config_map).unwrap();
    for file in listed.split(", ").map(|file| manifests.join(file)) {
        fs::copy(&file, config_map.join(file.file_name().unwrap())).unwrap();
    }
    let mut flow = weir_packet::build::Conversation::new("10.128.0.1:2000", "198.18.0.1:9000");
    traffic::write(folder.path().join("in.pcap"), &traffic::timed(flow.open().response(b"uid=0(root)").close().take()));

    // In its own mount namespace, Suricata sees an /etc that has the ConfigMap and the loader's cache alone.
    let script = "cp /etc/ld.so.cache etc/ && mount --bind etc /etc && exec suricata -c /etc/weir/suricata.yaml \
                  -S /etc/weir/local.rules -l . -r in.pcap --runmode single --set unix-command.enabled=no \
                  --set outputs.0.eve-log.filename=eve.json";
    let output = run(Command::new("unshare").current_dir(&folder).args(["--mount", "sh", "-c", script])).success();
    let log = output.stdout + &output.stderr;
    assert!(!log.contains("\"Error\"") && !log.contains(".config"), "{log}");
    let alert = &events(folder.path().join("eve.json"))[0]["alert"];
    assert_eq!((&alert["category"], &alert["severity"]), (&"Administrator rights gained".into(), &1.into()));
}
