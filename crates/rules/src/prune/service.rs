//! A network service, as far as rules can tell one from another.

use crate::AppProto::{self, *};
use crate::{PortSet, Rule, Transport};
use std::str::FromStr;

/// A name, its TCP ports, its UDP ports, and the protocols seen on them, which STARTTLS often makes include TLS.
type Known = (&'static str, &'static [u16], &'static [u16], &'static [AppProto]);

#[rustfmt::skip]
const WELL_KNOWN: &[Known] = &[
    ("dhcp", &[], &[67, 68, 546, 547], &[]),
    ("dns", &[53, 853], &[53], &[Dns, Tls]),
    ("ftp", &[20, 21, 990], &[], &[Ftp, FtpData, Tls]),
    ("http", &[80, 8000, 8080], &[], &[Http, Http2]),
    ("https", &[443, 8443], &[443], &[Tls, Quic]),
    ("ike", &[], &[500, 4500], &[Ike]),
    ("imap", &[143, 993], &[], &[Imap, Tls]),
    ("kerberos", &[88, 464], &[88, 464], &[Kerberos]),
    ("ldap", &[389, 636], &[389], &[Tls]),
    ("mqtt", &[1883, 8883], &[], &[Mqtt, Tls]),
    ("mssql", &[1433], &[1434], &[Tls]),
    ("mysql", &[3306], &[], &[Tls]),
    ("nfs", &[111, 2049], &[111, 2049], &[Nfs]),
    ("ntp", &[], &[123], &[]),
    ("pop3", &[110, 995], &[], &[Tls]),
    ("postgresql", &[5432], &[], &[Pgsql, Tls]),
    ("rdp", &[3389], &[3389], &[Rdp, Tls]),
    ("sip", &[5060, 5061], &[5060], &[Sip, Tls]),
    ("smb", &[135, 139, 445], &[135, 137, 138], &[Smb, Dcerpc]),
    ("smtp", &[25, 465, 587], &[], &[Smtp, Tls]),
    ("snmp", &[], &[161, 162], &[Snmp]),
    ("ssh", &[22], &[], &[Ssh]),
    ("telnet", &[23], &[], &[]),
];

const GROUPS: &[(&str, &[&str])] = &[("mail", &["smtp", "imap", "pop3"]), ("web", &["http", "https"])];

/// The ports that a server listens on, and what it may speak there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Service {
    pub tcp: PortSet,
    pub udp: PortSet,
    pub apps: Vec<AppProto>,
}

impl Service {
    /// Whatever listens on these ports, so it may speak any protocol.
    pub fn on_ports(tcp: impl IntoIterator<Item = u16>, udp: impl IntoIterator<Item = u16>) -> Service {
        Service { tcp: port_set(tcp), udp: port_set(udp), apps: AppProto::ALL.into() }
    }

    /// The names that [`from_str`](Self::from_str) knows.
    pub fn names() -> impl Iterator<Item = &'static str> {
        GROUPS.iter().map(|group| group.0).chain(WELL_KNOWN.iter().map(|known| known.0))
    }

    fn named(name: &str) -> Option<Service> {
        let members = GROUPS.iter().find(|group| group.0 == name).map_or(std::slice::from_ref(&name), |group| group.1);
        let parts = || WELL_KNOWN.iter().filter(|known| members.contains(&known.0));
        parts().next().map(|_| Service {
            tcp: port_set(parts().flat_map(|known| known.1).copied()),
            udp: port_set(parts().flat_map(|known| known.2).copied()),
            apps: parts().flat_map(|known| known.3).copied().collect(),
        })
    }

    /// Whether `rule` can match a flow of this service, given the ports that the rule allows the server.
    pub(super) fn concerns(&self, rule: &Rule, ports: &PortSet) -> bool {
        let speaks = |apps: &[AppProto]| apps.iter().any(|app| self.apps.contains(app));
        // `apps` cannot rule out a protocol that `AppProto` lacks, and FTP's data channels use any port.
        let any_port = speaks(&rule.services)
            || !rule.named_services().is_empty()
            || (rule.apps.contains(&FtpData) && self.apps.contains(&FtpData));
        let on = |own: &PortSet| if any_port { !own.ranges().is_empty() } else { own.intersects(ports) };
        (rule.apps.is_empty() || speaks(&rule.apps))
            && ((rule.transport != Transport::Udp && on(&self.tcp))
                || (rule.transport != Transport::Tcp && on(&self.udp)))
    }
}

fn port_set(ports: impl IntoIterator<Item = u16>) -> PortSet {
    ports.into_iter().map(|port| (port, port)).collect()
}

/// Reads `smtp`, `http:8081`, `25`, `53/udp` or `6000-6010/tcp`. A well-known port stands for its usual protocols,
/// and any other for all of them.
impl FromStr for Service {
    type Err = String;

    fn from_str(text: &str) -> Result<Service, String> {
        let text = text.to_ascii_lowercase();
        let (name, ports) = match text.split_once(':') {
            Some((name, ports)) => (Some(name), ports),
            None if text.starts_with(|c: char| c.is_ascii_digit()) => (None, text.as_str()),
            None => (Some(text.as_str()), ""),
        };
        let unknown = |name| {
            format!("unknown service `{name}`; give a port, or one of {}", Vec::from_iter(Service::names()).join(", "))
        };
        let named = name.map(|name| Service::named(name).ok_or_else(|| unknown(name))).transpose()?;
        if let (Some(service), "") = (&named, ports) {
            return Ok(service.clone());
        }
        let (range, transport) = ports.split_once('/').unwrap_or((ports, ""));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = match (first.parse::<u16>(), last.parse::<u16>(), transport) {
            (Ok(first), Ok(last), "" | "tcp" | "udp") if first <= last => (first, last),
            _ => return Err(format!("`{ports}` is not a port such as 25, 53/udp or 6000-6010/tcp")),
        };
        let usual =
            WELL_KNOWN.iter().find(|known| first == last && (known.1.contains(&first) || known.2.contains(&first)));
        let apps =
            named.map(|service| service.apps).unwrap_or_else(|| usual.map_or(AppProto::ALL, |known| known.3).into());
        let unless = |other| (transport != other).then_some((first, last)).into_iter().collect();
        Ok(Service { tcp: unless("udp"), udp: unless("tcp"), apps })
    }
}
