//! The config, rules and settings that a Suricata is started with.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::BufWriter;
use std::path::{Path, PathBuf};
use std::process::Command;

use weir_engine::Config;
use weir_rules::{RuleSet, Selection};

use crate::{Error, Result, scratch};

const DEFAULT_YAML: &str = include_str!("suricata.yaml");
/// The EVE types about traffic, besides alerts. Suricata refuses to start with one that it does not know.
const TYPES_OF_7: &str = "anomaly, bittorrent-dht, dcerpc, dhcp, dns, files, flow, ftp, http, http2, ike, krb5, mqtt, \
                          nfs, quic, rdp, rfb, sip, smb, smtp, snmp, ssh, tftp, tls";
const TYPES_SINCE_8: &str = "doh2, ldap, mdns, pop3, websocket";

/// What a sensor logs if its config does not say.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Logging {
    Alerts,
    Everything,
}

fn default_yaml(program: &OsStr, logging: Logging) -> String {
    if logging == Logging::Alerts {
        return DEFAULT_YAML.into();
    }
    // A program that cannot be run is reported when it is started.
    let version = Command::new(program).arg("-V").output().map(|output| output.stdout).unwrap_or_default();
    let is_7 = String::from_utf8_lossy(&version).contains("version 7.");
    let types = if is_7 { TYPES_OF_7.into() } else { format!("{TYPES_OF_7}, {TYPES_SINCE_8}") };
    DEFAULT_YAML.replace("types: [", &format!("types: [{types}, "))
}

pub(super) fn joined(prefix: &str, path: &Path) -> OsString {
    OsString::from_iter([prefix.as_ref(), path.as_os_str()])
}

pub(super) fn config_file(
    program: &OsStr,
    yaml: Option<&Path>,
    logging: Logging,
    config: &Config,
    folder: &Path,
) -> Result<PathBuf> {
    let is_yaml = |path: &Path| fs::read(path).is_ok_and(|text| text.starts_with(b"%YAML"));
    match (yaml, config.rules.vars.as_deref()) {
        (Some(yaml), _) => File::open(yaml).map(|_| yaml.into()).map_err(Error::cannot("read", yaml)),
        (None, Some(vars)) if is_yaml(vars) => Ok(vars.into()),
        (None, Some(vars)) => {
            Err(Error::refused(format_args!("Suricata cannot read {}; give it a suricata.yaml", vars.display())))
        }
        (None, None) => {
            let path = folder.join("suricata.yaml");
            scratch::write(&path, default_yaml(program, logging)).map(|()| path)
        }
    }
}

/// Suricata takes one rule file, so several are written into one.
pub(super) fn rule_file(config: &weir_rules::Config, selection: Option<&Selection>, folder: &Path) -> Result<PathBuf> {
    if let ([file], None) = (&config.files[..], selection)
        && file.is_file()
    {
        return Ok(file.clone());
    }
    let (set, path) = (RuleSet::load_with_text(config)?, folder.join("all.rules"));
    let verdicts = selection.cloned().unwrap_or_default().judge(&set);
    let written = File::create(&path).and_then(|file| set.write_kept(&verdicts, BufWriter::new(file)));
    written.map_err(Error::cannot("write", &path))?;
    Ok(path)
}

/// The arguments of `--set` that carry over what `config` says.
pub(super) fn overrides(config: &Config) -> Vec<OsString> {
    let rules = &config.rules;
    let variables = rules.variables.iter().map(|(name, value)| {
        let group = if name.contains("PORT") { "port" } else { "address" };
        format!("vars.{group}-groups.{name}={value}").into()
    });
    let beside = |file: &PathBuf| if file.is_dir() { file.clone() } else { file.with_file_name("") };
    let mut thresholds = rules.files.iter().map(|file| beside(file).join("threshold.config"));
    let threshold = rules.threshold.clone().or_else(|| thresholds.find(|file| file.is_file()));
    let depth = (config.stream.depth.0 == 0).then(|| "stream.reassembly.depth=0".into());
    variables.chain(threshold.map(|file| joined("threshold-file=", &file))).chain(depth).collect()
}
