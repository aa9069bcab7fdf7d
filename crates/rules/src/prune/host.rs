//! Fits rules that were written for a network to a single machine.

use super::{Selection, Service};
use crate::{AddressSet, RuleSet, ranges};

impl RuleSet {
    /// The rules for a machine whose own addresses are `HOME_NET`, and which offers `services`.
    ///
    /// Rules for what it uses as a client stay. Rules from `HOME_NET` to `HOME_NET` were meant for its neighbours, so
    /// they come to match any addresses.
    pub fn for_host(mut self, services: Vec<Service>) -> RuleSet {
        let home = self.home_net.clone();
        let is_home = |set: &AddressSet| !home.is_any() && ranges::subtract(set.ranges(), home.ranges()).is_empty();
        for ends in self.rules.iter_mut().map(|rule| &mut rule.endpoints) {
            if is_home(&ends.source) && is_home(&ends.destination) {
                ends.source = AddressSet::any();
                ends.destination = AddressSet::any();
            }
        }
        // Where one end is the machine the other is not, so `any -> $HOME_NET 25` is no rule for it as a client.
        let mut judged = self.clone();
        for ends in judged.rules.iter_mut().map(|rule| &mut rule.endpoints) {
            if is_home(&ends.source) {
                ends.destination = AddressSet::default();
            } else if is_home(&ends.destination) {
                ends.source = AddressSet::default();
            }
        }
        let selection = Selection { services: Some(services), keep_clients: true, ..Selection::default() };
        let mut verdicts = selection.judge(&judged).into_iter();
        self.rules.retain(|_| verdicts.next().is_some_and(|verdict| verdict.is_kept()));
        self.texts = Default::default();
        self.others = Vec::new();
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_web_server_keeps_its_own_rules_and_those_for_it_as_a_client() {
        let set = RuleSet::from_text(
            "ipvar HOME_NET 192.0.2.1
            alert tcp $EXTERNAL_NET any -> $HOME_NET 80 (flow:to_server; content:\"a\"; sid:1;)
            alert tcp $EXTERNAL_NET any -> $HOME_NET 25 (flow:to_server; content:\"a\"; sid:2;)
            alert tcp any any -> $HOME_NET 25 (content:\"a\"; flow:to_server; sid:3;)
            alert tcp $HOME_NET 25 -> any any (flow:to_client; content:\"a\"; sid:4;)
            alert tcp $HOME_NET any -> $EXTERNAL_NET 25 (flow:to_server; content:\"a\"; sid:5;)
            alert tcp $EXTERNAL_NET 25 -> $HOME_NET any (flow:to_client; content:\"a\"; sid:6;)
            alert tcp $HOME_NET any -> $HOME_NET 445 (flow:to_server; content:\"a\"; sid:7;)",
        );
        let set = set.for_host(vec![Service::on_ports([80], [])]);
        assert_eq!(Vec::from_iter(set.rules().iter().map(|rule| rule.info.sid)), [1, 5, 6, 7]);
        assert!(set.rules()[3].endpoints.source.is_any() && !set.rules()[0].endpoints.source.ranges().is_empty());
    }
}
