//! Flows, fragments and TCP.

use std::net::IpAddr;

use anyhow::{Context, Result};
use ipnet::IpNet;

use super::{Draft, Input};
use crate::tree::{Key, Tree};

/// Each of Weir's policies for overlaps, with the systems that Suricata treats so.
const SYSTEMS: [(&str, &[&str]); 7] = [
    ("windows", &["windows", "windows2k3"]),
    ("bsd", &["bsd", "hpux10", "irix", "macos"]),
    ("bsd-right", &["bsd-right"]),
    ("linux", &["linux"]),
    ("old-linux", &["old-linux"]),
    ("solaris", &["solaris", "hpux11"]),
    ("first", &["old-solaris", "vista"]),
];

/// The tunnels that are told by a port, with the only one that Weir knows each on.
const TUNNELS: [(&str, &str); 3] = [("teredo", "3544"), ("vxlan", "4789"), ("geneve", "6081")];

/// The key of each tunnel's ports, and whether it leaves them as Weir has them.
pub(crate) fn tunnel_ports(tree: &Tree) -> [(Key<'_>, bool); 3] {
    TUNNELS.map(|(tunnel, usual)| {
        let key = tree.at("decoder").at(tunnel).at("ports");
        let variable = key.peek().and_then(|text| text.strip_prefix('$'));
        let ports = variable.map_or(key, |name| tree.at("vars.port-groups").at(name));
        (key, ports.peek().is_none_or(|ports| ports == usual))
    })
}

pub(super) fn translate(tree: &Tree, input: &Input, draft: &mut Draft) -> Result<()> {
    let caps = [("flow.memcap", 128), ("stream.memcap", 64), ("stream.reassembly.memcap", 256)];
    draft.set(
        "flow.memory",
        caps.into_iter().map(|(key, usual)| Ok(tree.at(key).size()?.unwrap_or(usual << 20))).sum::<Result<i64>>()?,
    );
    draft.set("flow.by_layer", true);
    draft.set("flow.vlans_apart", tree.at("vlan.use-for-tracking").flag()?.unwrap_or(true));
    let timeout = |key: &str| tree.at("flow-timeouts").at(key);
    draft.seconds("flow.new_timeout", timeout("tcp.new"), 30)?;
    draft.seconds("flow.tcp_timeout", timeout("tcp.established"), 300)?;
    draft.seconds("flow.closed_timeout", timeout("tcp.closed"), 10)?;
    for (ours, state, usual) in [("flow.udp_new_timeout", "new", 30), ("flow.udp_timeout", "established", 300)] {
        let of_udp = timeout("udp").at(state);
        draft.seconds(ours, of_udp, usual)?;
        // Every protocol but TCP has the timeouts of UDP.
        for other in ["default", "icmp"] {
            timeout(other).at(state).accept(&[of_udp.peek().unwrap_or(&usual.to_string())]);
        }
    }
    timeout("default.closed").set_idle();
    draft.size("stream.fragment_memory", tree.at("defrag.memcap"))?;
    draft.seconds("stream.fragment_timeout", tree.at("defrag.timeout"), 60)?;
    let stream = tree.at("stream");
    draft.set("stream.depth", stream.at("reassembly.depth").size()?.unwrap_or(0));
    draft.set("stream.midstream", stream.at("midstream").is_on()?);
    draft.flag("stream.one_sided", stream.at("async-oneside"))?;
    let is_inline = stream.at("inline").text() != Some("auto") && stream.at("inline").is_on()?;
    draft.set(
        "stream.reporting",
        match input {
            _ if is_inline => "at-once",
            Input::Live => "acknowledged-or-quiet",
            Input::Files(_) => "acknowledged",
        },
    );
    let urgent = stream.at("reassembly.urgent");
    urgent.at("policy").accept(&["oob", "inline"]);
    draft.set("stream.urgent_inline", urgent.at("policy").peek() == Some("inline"));
    // Any number of urgent bytes can be left out.
    urgent.at("oob-limit-policy").set_idle();
    for (key, value) in [
        ("stream.bypass", "no"),
        ("stream.reassembly.raw", "yes"),
        ("decoder.recursion-level.use-for-tracking", "yes"),
        ("livedev.use-for-tracking", "no"),
        ("decoder.erspan.typeI.enabled", "yes"),
    ] {
        tree.at(key).accept(&[value]);
    }
    if !matches!(input, Input::Live) || draft.interfaces < 2 {
        tree.at("livedev").set_idle();
    }
    for tunnel in TUNNELS {
        tree.at("decoder").at(tunnel.0).at("enabled").accept(&["yes"]);
    }
    // Reading a key marks it as honoured.
    for (ports, _) in tunnel_ports(tree).into_iter().filter(|&(_, is_usual)| is_usual) {
        ports.text();
    }
    if tree.at("security.landlock.enabled").peek().and_then(crate::tree::truth) != Some(true) {
        tree.at("security.landlock").set_idle();
    }
    for (ours, systems) in SYSTEMS {
        let mut networks = Vec::new();
        for list in systems.iter().map(|system| tree.at("host-os-policy").at(system)) {
            for text in list.list() {
                let network = text.parse::<IpNet>().ok().or(text.parse::<IpAddr>().ok().map(IpNet::from));
                networks.push(
                    network
                        .with_context(|| format!("{}: `{text}` is no address or network", list.place()))?
                        .to_string(),
                );
            }
        }
        // Suricata takes a host that is not listed for BSD.
        let is_listed = |all: &str| tree.at("host-os-policy").children().any(|system| system.1.list().contains(&all));
        networks
            .extend(["0.0.0.0/0", "::/0"].into_iter().filter(|all| ours == "bsd" && !is_listed(all)).map(String::from));
        draft.set(&format!("stream.host_os.{ours}"), networks);
    }
    Ok(())
}
