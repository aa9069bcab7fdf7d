//! Chooses the rules that matter to one site or one host.

mod host;
mod service;

pub use service::Service;

use crate::{
    Action, AddressSet, Condition, Direction, Effect, FlowintTest, FlowintValue, PortSet, Rule, RuleSet, Transport,
};
use std::collections::HashMap;
use std::fmt;
use std::io::{self, Write};

/// Which rules to keep. The default keeps all.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Keeps only rules that can match these services.
    pub services: Option<Vec<Service>>,
    /// Makes `services` the ones that `HOME_NET` offers, and also keeps the rules for whatever it uses as a client.
    pub keep_clients: bool,
    /// If there are any, keeps only rules that have one of these labels.
    pub only: Vec<Label>,
    /// Removes rules that have one of these labels.
    pub without: Vec<Label>,
}

/// Something that a rule says of itself. Labels match in any case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Label {
    /// The classtype, the file's name without `emerging-` and `.rules`, or the capitals that start the message:
    /// `MALWARE` in `ET MALWARE ...`, and `SERVER` or `SERVER-MAIL` in `SERVER-MAIL ...`.
    Category(String),
    /// A metadata key, with this value or with any.
    Metadata { key: String, value: Option<String> },
}

impl Label {
    pub fn matches(&self, rule: &Rule) -> bool {
        match self {
            Label::Category(name) => categories(rule).any(|category| category.eq_ignore_ascii_case(name)),
            Label::Metadata { key, value } => rule.info.metadata.iter().any(|(own_key, own)| {
                own_key.eq_ignore_ascii_case(key) && value.as_ref().is_none_or(|value| own.eq_ignore_ascii_case(value))
            }),
        }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Label::Category(name) => write!(f, "category {name}"),
            Label::Metadata { key, value: None } => write!(f, "metadata {key}"),
            Label::Metadata { key, value: Some(value) } => write!(f, "metadata {key}={value}"),
        }
    }
}

fn categories(rule: &Rule) -> impl Iterator<Item = &str> {
    let word = rule.info.msg.split(' ').find(|word| !matches!(*word, "ET" | "ETPRO" | "GPL"));
    let word = word.filter(|word| !word.contains(char::is_lowercase));
    let stem = rule.origin.file.file_stem().and_then(|stem| stem.to_str());
    let file = stem.map(|stem| stem.trim_start_matches("emerging-").trim_start_matches("snort3-"));
    [Some(&*rule.info.classtype), file, word, word.and_then(|word| word.split('-').next())].into_iter().flatten()
}

/// What becomes of a rule, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Kept,
    /// It would have been removed, but it changes a flowbit, xbit or flowint that a kept rule reads.
    Needed,
    /// It cannot match any of the services.
    OtherService,
    /// It has none of the wanted labels.
    NotSelected,
    Excluded(Label),
}

impl Verdict {
    pub fn is_kept(&self) -> bool {
        matches!(self, Verdict::Kept | Verdict::Needed)
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Verdict::Kept => f.write_str("selected"),
            Verdict::Needed => f.write_str("sets a bit or counter that a kept rule reads"),
            Verdict::OtherService => f.write_str("for no service in use"),
            Verdict::NotSelected => f.write_str("has none of the wanted categories or metadata"),
            Verdict::Excluded(label) => write!(f, "has {label}"),
        }
    }
}

impl Selection {
    /// A verdict for each of the set's rules, in their order.
    pub fn judge(&self, set: &RuleSet) -> Vec<Verdict> {
        let mut verdicts: Vec<Verdict> = set.rules.iter().map(|rule| self.verdict(rule, &set.home_net)).collect();
        let mut writers: HashMap<&str, Vec<usize>> = HashMap::new();
        for (index, rule) in set.rules.iter().enumerate() {
            for name in rule.effects.iter().filter_map(written) {
                writers.entry(name).or_default().push(index);
            }
        }
        let kept = set.rules.iter().zip(&verdicts).filter(|(_, verdict)| verdict.is_kept()).map(|(rule, _)| rule);
        let refused = set.refusals.iter().flat_map(|refusal| &refusal.reads).map(String::as_str);
        let mut wanted: Vec<&str> = kept.flat_map(reads).chain(refused).collect();
        while let Some(name) = wanted.pop() {
            for index in writers.remove(name).unwrap_or_default() {
                if !verdicts[index].is_kept() {
                    verdicts[index] = Verdict::Needed;
                    wanted.extend(reads(&set.rules[index]));
                }
            }
        }
        verdicts
    }

    /// Labels never remove a `pass` rule, since that would add alerts.
    fn verdict(&self, rule: &Rule, home: &AddressSet) -> Verdict {
        if self.services.as_ref().is_some_and(|services| !self.is_in_use(rule, services, home)) {
            Verdict::OtherService
        } else if rule.action != Action::Alert {
            Verdict::Kept
        } else if let Some(label) = self.without.iter().find(|label| label.matches(rule)) {
            Verdict::Excluded(label.clone())
        } else if self.only.is_empty() || self.only.iter().any(|label| label.matches(rule)) {
            Verdict::Kept
        } else {
            Verdict::NotSelected
        }
    }

    fn is_in_use(&self, rule: &Rule, services: &[Service], home: &AddressSet) -> bool {
        let ends = &rule.endpoints;
        let (source, destination) = ((&ends.source, &ends.source_ports), (&ends.destination, &ends.destination_ports));
        let needs_no_port = match rule.transport {
            Transport::Tcp | Transport::Udp => false,
            Transport::Icmp | Transport::Other(_) => true,
            _ => rule.apps.is_empty() && source.1.is_any() && destination.1.is_any(),
        };
        let unprivileged = PortSet::from_iter([(1024, u16::MAX)]);
        let allows = |client: (&AddressSet, &PortSet), server: (&AddressSet, &PortSet)| {
            let is_served = services.iter().any(|service| service.concerns(rule, server.1));
            match self.keep_clients {
                true => {
                    (is_served && server.0.intersects(home))
                        || (client.0.intersects(home) && client.1.intersects(&unprivileged))
                }
                false => is_served,
            }
        };
        let may_go = |direction| ends.either_way || rule.flow.direction.is_none_or(|own| own == direction);
        needs_no_port
            || (may_go(Direction::ToServer) && allows(source, destination))
            || (may_go(Direction::ToClient) && allows(destination, source))
    }
}

fn written(effect: &Effect) -> Option<&str> {
    match effect {
        Effect::Flowbit { name, .. } | Effect::HostBit { name, .. } | Effect::Flowint { name, .. } => Some(name),
        _ => None,
    }
}

/// The names of the bits and counters that a rule depends on.
pub(crate) fn reads(rule: &Rule) -> Vec<&str> {
    let mut names: Vec<&String> = Vec::new();
    for condition in &rule.conditions {
        match condition {
            Condition::Flowbits { names: bits, .. } => names.extend(bits),
            Condition::Flowint { name, test: FlowintTest::Compare { value: FlowintValue::Named(other), .. } } => {
                names.extend([name, other]);
            }
            Condition::HostBit { name, .. } | Condition::Flowint { name, .. } => names.push(name),
            _ => {}
        }
    }
    for effect in &rule.effects {
        if let Effect::Flowint { value: FlowintValue::Named(other), .. } = effect {
            names.push(other);
        }
    }
    names.into_iter().map(String::as_str).collect()
}

impl RuleSet {
    /// The set with only the rules that `selection` keeps.
    pub fn pruned(&self, selection: &Selection) -> RuleSet {
        let kept = self.rules.iter().zip(selection.judge(self)).filter(|(_, verdict)| verdict.is_kept());
        RuleSet {
            rules: kept.map(|(rule, _)| rule.clone()).collect(),
            refusals: self.refusals.clone(),
            warnings: self.warnings.clone(),
            home_net: self.home_net.clone(),
            files: self.files.clone(),
            ..RuleSet::default()
        }
    }

    /// Writes the rules that `verdicts` keep as a rule file, if the set was loaded [with text](Self::load_with_text).
    /// Variables and refused rules are written too, since another sensor may run those.
    pub fn write_kept(&self, verdicts: &[Verdict], mut out: impl Write) -> io::Result<()> {
        let mut others = self.others.iter().peekable();
        for index in 0..=self.rules.len() {
            let before = std::iter::from_fn(|| others.next_if(|other| other.0 <= index)).map(|other| &other.1);
            let rule = self.texts.get(&index).filter(|_| verdicts.get(index).is_some_and(Verdict::is_kept));
            for line in before.chain(rule) {
                out.write_all(line)?;
                out.write_all(b"\n")?;
            }
        }
        out.flush()
    }
}
