//! What triage takes from the suricata.yaml of its fleet. A flow is kept back only if the bundled sensor has looked at
//! least as far into it as the fleet would.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use bytesize::ByteSize;
use weir_engine::Config;

use crate::args::Args;
use crate::translate::tunnel_ports;
use crate::tree::{Key, Tree};

/// Raises the limits and timeouts of `config` to those in `yaml`, where those are higher. Returns a warning for each
/// setting with which the fleet sees more than the bundled sensor can.
pub fn keep_up_with(yaml: &Path, config: &mut Config) -> Result<Vec<String>> {
    let tree = Tree::read(&Args::with_config(yaml))?;
    let (protocols, mut unmatched) = (tree.at("app-layer.protocols"), Vec::new());
    let libhtp = protocols.at("http.libhtp");
    let servers = libhtp.at("server-config").children().flat_map(|entry| entry.1.children()).map(|server| server.1);
    for http in servers.chain([libhtp.at("default-config")]) {
        raise_limit(&mut config.protocols.request_body_limit, http.at("request-body-limit"))?;
        raise_limit(&mut config.protocols.response_body_limit, http.at("response-body-limit"))?;
        let layers = http.at("response-body-decompress-layer-limit").number()?.unwrap_or(0) as usize;
        config.protocols.decompression_layers = config.protocols.decompression_layers.max(layers);
        for key in ["double-decode-path", "double-decode-query", "swf-decompression.enabled"].map(|key| http.at(key)) {
            unmatched.extend(key.is_on()?.then_some(key));
        }
        let personality = http.at("personality");
        unmatched.extend(personality.peek().filter(|name| !name.eq_ignore_ascii_case("IDS")).map(|_| personality));
    }
    let raw_mail = protocols.at("smtp.raw-extraction");
    unmatched.extend(raw_mail.is_on()?.then_some(raw_mail));
    let schemes = protocols.at("smtp.mime.extract-urls-schemes");
    unmatched.extend(schemes.list().iter().any(|&scheme| scheme != "http").then_some(schemes));
    unmatched.extend(tunnel_ports(&tree).into_iter().filter(|&(_, is_usual)| !is_usual).map(|(ports, _)| ports));
    for key in ["toserver-chunk-size", "toclient-chunk-size"] {
        raise_limit(&mut config.stream.window, tree.at("stream.reassembly").at(key))?;
    }
    raise_timeouts(tree.at("flow-timeouts"), config)?;

    let warning =
        |key: &Key<'_>| format!("{}: triage cannot do the same, and may keep back a match that needs it", key.place());
    let mut warnings = Vec::from_iter(unmatched.iter().map(warning));
    for handling in ["tls", "ssh"].map(|name| protocols.at(name).at("encryption-handling")) {
        if handling.peek() != Some("full") {
            continue;
        }
        config.stream.inspect_encrypted = true;
        if config.groups.iter().any(|group| group.triage.enabled && group.stages.shunt.encrypted) {
            let advice =
                "the fleet searches ciphertext, which is shunted; set shunt.encrypted=false to keep its matches";
            warnings.push(format!("{}: {advice}", handling.place()));
        }
    }
    Ok(warnings)
}

/// To Suricata, 0 is no limit.
fn raise_limit(ours: &mut ByteSize, theirs: Key<'_>) -> Result<()> {
    if let Some(size) = theirs.size()? {
        *ours = ByteSize(if size == 0 { i64::MAX } else { size } as u64).max(*ours);
    }
    Ok(())
}

fn raise_timeouts(timeouts: Key<'_>, config: &mut Config) -> Result<()> {
    let raised = |ours: Duration, protocols: &[&str], state: &str| {
        protocols.iter().try_fold(ours, |longest, protocol| {
            let seconds = timeouts.at(protocol).at(state).number()?.unwrap_or(0);
            anyhow::Ok(longest.max(Duration::from_secs(seconds as u64)))
        })
    };
    let (flow, others) = (&mut config.flow, ["udp", "icmp", "default"]);
    flow.udp_new_timeout = Some(raised(flow.udp_new_timeout.unwrap_or(flow.new_timeout), &others, "new")?)
        .filter(|&timeout| flow.udp_new_timeout.is_some() || timeout > flow.new_timeout);
    flow.new_timeout = raised(flow.new_timeout, &["tcp"], "new")?;
    flow.tcp_timeout = raised(flow.tcp_timeout, &["tcp"], "established")?;
    flow.closed_timeout = raised(flow.closed_timeout, &["tcp"], "closed")?;
    flow.udp_timeout = raised(flow.udp_timeout, &others, "established")?;
    for group in config.groups.iter_mut().filter(|group| group.triage.enabled) {
        group.stages.flows.timeout = raised(group.stages.flows.timeout, &["tcp", "udp"], "established")?;
    }
    Ok(())
}
