//! Classtypes: a rule's category and default priority.

use crate::syntax::Result;
use crate::syntax::value::{Arguments, positive};
use std::sync::Arc;

/// The names that the public rule sets use, for when no `classification.config` comes with the rules.
const DEFAULTS: &[(&str, u8, &str)] = &[
    ("attempted-admin", 1, "Attempt to gain administrator rights"),
    ("attempted-dos", 2, "Attempt to deny service"),
    ("attempted-recon", 2, "Attempt to gather information"),
    ("attempted-user", 1, "Attempt to gain user rights"),
    ("bad-unknown", 2, "Possibly harmful traffic"),
    ("client-side-exploit", 1, "Exploit against a client"),
    ("coin-mining", 2, "Cryptocurrency mining"),
    ("command-and-control", 1, "Malware contacting its controller"),
    ("credential-theft", 1, "Stolen credentials"),
    ("default-login-attempt", 2, "Login with default credentials"),
    ("denial-of-service", 2, "Denial of service under way"),
    ("domain-c2", 1, "Domain of a malware controller"),
    ("exploit-kit", 1, "Exploit kit"),
    ("external-ip-check", 2, "Host looking up its public address"),
    ("file-format", 1, "Exploit in a file"),
    ("icmp-event", 3, "ICMP event"),
    ("inappropriate-content", 1, "Content against policy"),
    ("malware-cnc", 1, "Malware contacting its controller"),
    ("misc-activity", 3, "Other activity"),
    ("misc-attack", 2, "Other attack"),
    ("network-scan", 3, "Network scan"),
    ("non-standard-protocol", 2, "Unusual protocol"),
    ("not-suspicious", 3, "Harmless traffic"),
    ("policy-violation", 1, "Possible breach of policy"),
    ("protocol-command-decode", 3, "Protocol command"),
    ("pup-activity", 2, "Unwanted software"),
    ("rpc-portmap-decode", 2, "RPC port mapper query"),
    ("sdf", 2, "Sensitive data"),
    ("shellcode-detect", 1, "Executable code in traffic"),
    ("social-engineering", 2, "Attempt to deceive a user"),
    ("string-detect", 3, "Suspicious text"),
    ("successful-admin", 1, "Administrator rights gained"),
    ("successful-dos", 2, "Service denied"),
    ("successful-recon-largescale", 2, "Much information disclosed"),
    ("successful-recon-limited", 2, "Some information disclosed"),
    ("successful-user", 1, "User rights gained"),
    ("suspicious-filename-detect", 2, "Suspicious file name"),
    ("suspicious-login", 2, "Login under a suspicious name"),
    ("system-call-detect", 2, "System call in traffic"),
    ("targeted-activity", 1, "Targeted attack"),
    ("tcp-connection", 4, "TCP connection"),
    ("trojan-activity", 1, "Malware traffic"),
    ("unknown", 3, "Unclassified traffic"),
    ("unsuccessful-user", 1, "Failed attempt to gain user rights"),
    ("unusual-client-port-connection", 2, "Client on an unusual port"),
    ("web-application-activity", 2, "Use of a web application that may be vulnerable"),
    ("web-application-attack", 1, "Attack on a web application"),
];

/// The priority of a rule that has no other.
pub(crate) const DEFAULT_PRIORITY: u8 = 3;

#[derive(Clone)]
pub(crate) struct Class {
    pub(crate) name: Arc<str>,
    pub(crate) description: Arc<str>,
    pub(crate) priority: u8,
}

pub(crate) struct Classes(hashbrown::HashMap<Arc<str>, Class, ahash::RandomState>);

impl Default for Classes {
    fn default() -> Self {
        let mut classes = Classes(Default::default());
        for &(name, priority, description) in DEFAULTS {
            classes.insert(name, description, priority);
        }
        classes
    }
}

impl Classes {
    pub(crate) fn get(&self, name: &str) -> Option<&Class> {
        self.0.get(name).or_else(|| self.0.get(name.to_ascii_lowercase().as_str()))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(|name| &**name)
    }

    pub(crate) fn insert(&mut self, name: &str, description: &str, priority: u8) -> Class {
        let class = Class { name: name.to_ascii_lowercase().into(), description: description.into(), priority };
        self.0.insert(class.name.clone(), class.clone());
        class
    }

    /// Reads `name,description,priority`.
    pub(crate) fn define(&mut self, text: &str) -> Result {
        let mut arguments = Arguments::new(text);
        let (name, description) = (arguments.require("a name")?, arguments.require("a description")?);
        self.insert(name, description, positive(arguments.require("a priority")?)?);
        arguments.finish()
    }
}
