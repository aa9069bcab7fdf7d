//! `$HOME_NET` and its kin.

use super::lists::Domain;
use crate::ranges::Range;
use crate::syntax::{Fault, Result, shorten};
use crate::{AddressSet, Cause, PortSet};
use std::collections::{BTreeMap, HashMap};

const DEFAULTS: &[(&str, &str)] = &[
    ("HOME_NET", "[192.168.0.0/16,10.0.0.0/8,172.16.0.0/12]"),
    ("EXTERNAL_NET", "!$HOME_NET"),
    ("AIM_SERVERS", "$EXTERNAL_NET"),
    ("DC_SERVERS", "$HOME_NET"),
    ("DNP3_CLIENT", "$HOME_NET"),
    ("DNP3_SERVER", "$HOME_NET"),
    ("DNS_SERVERS", "$HOME_NET"),
    ("ENIP_CLIENT", "$HOME_NET"),
    ("ENIP_SERVER", "$HOME_NET"),
    ("FTP_SERVERS", "$HOME_NET"),
    ("HTTP_SERVERS", "$HOME_NET"),
    ("MODBUS_CLIENT", "$HOME_NET"),
    ("MODBUS_SERVER", "$HOME_NET"),
    ("SIP_SERVERS", "$HOME_NET"),
    ("SMTP_SERVERS", "$HOME_NET"),
    ("SQL_SERVERS", "$HOME_NET"),
    ("SSH_SERVERS", "$HOME_NET"),
    ("TELNET_SERVERS", "$HOME_NET"),
    ("DNP3_PORTS", "20000"),
    ("FILE_DATA_PORTS", "[$HTTP_PORTS,110,143]"),
    ("FTP_PORTS", "21"),
    ("GENEVE_PORTS", "6081"),
    ("HTTP_PORTS", "80"),
    ("MODBUS_PORTS", "502"),
    ("ORACLE_PORTS", "1521"),
    ("SHELLCODE_PORTS", "!80"),
    ("SIP_PORTS", "[5060,5061,5600]"),
    ("SSH_PORTS", "22"),
    ("TEREDO_PORTS", "3544"),
    ("VXLAN_PORTS", "4789"),
];

pub(crate) struct Variables {
    /// The defaults, as the rule files change them.
    values: BTreeMap<String, String>,
    /// What the user gave, which the rule files cannot change.
    fixed: BTreeMap<String, String>,
    resolved: HashMap<(Domain, String), Vec<Range>>,
}

impl Default for Variables {
    fn default() -> Self {
        let values = DEFAULTS.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Variables { values, fixed: BTreeMap::new(), resolved: HashMap::new() }
    }
}

impl Variables {
    pub(crate) fn define(&mut self, name: &str, value: &str) {
        self.values.insert(name.into(), value.into());
        self.resolved.clear();
    }

    pub(crate) fn fix(&mut self, name: &str, value: &str) {
        self.fixed.insert(name.into(), value.into());
        self.resolved.clear();
    }

    /// The text of a variable.
    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.fixed.get(name).or_else(|| self.values.get(name)).map(String::as_str)
    }

    pub(crate) fn addresses(&mut self, text: &str) -> Result<AddressSet> {
        Ok(AddressSet(self.whole(Domain::Addresses, text)?.into()))
    }

    pub(crate) fn ports(&mut self, text: &str) -> Result<PortSet> {
        Ok(self.whole(Domain::Ports, text)?.into_iter().map(|(first, last)| (first as u16, last as u16)).collect())
    }

    fn whole(&mut self, domain: Domain, text: &str) -> Result<Vec<Range>> {
        let ranges = self.list(domain, text, 0)?;
        if ranges.is_empty() {
            let reason =
                format!("`{}` excludes everything, as `!$HOME_NET` does when HOME_NET is `any`", shorten(text));
            return Err(Fault::new(Cause::BadValue, text, reason));
        }
        Ok(ranges)
    }

    fn list(&mut self, domain: Domain, text: &str, depth: usize) -> Result<Vec<Range>> {
        domain.parse(text, depth, &mut |word, depth| self.resolve(domain, word, depth))
    }

    fn resolve(&mut self, domain: Domain, word: &str, depth: usize) -> Result<Vec<Range>> {
        let name = &word[1..];
        if let Some(ranges) = self.resolved.get(&(domain, name.into())) {
            return Ok(ranges.clone());
        }
        let Some(value) = self.get(name).map(str::to_owned) else {
            let fault = Fault::new(Cause::UndefinedVariable, word, format!("`{}` is not defined", shorten(word)));
            return Err(fault.suggest(name, self.values.keys().chain(self.fixed.keys()).map(String::as_str)));
        };
        let ranges = self.list(domain, &value, depth).map_err(|mut fault| {
            if fault.cause != Cause::Limit {
                fault.reason = format!("in {}: {}", shorten(word), fault.reason);
            }
            fault.moved_to(word)
        })?;
        self.resolved.insert((domain, name.into()), ranges.clone());
        Ok(ranges)
    }
}
