//! The lists of IP reputation: a file that names categories, and files that give addresses a score in them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::path::Path;

use ipnet::IpNet;
use weir_packet::Address;

use super::datasets::{entries, read_text};
use crate::{AddressSet, Lookups, NumberTest};

#[derive(Default)]
pub(crate) struct Reputation {
    categories: BTreeMap<String, u8>,
    /// By category, the first and last address of each network with its score.
    networks: HashMap<u8, Vec<(u128, u128, u8)>>,
}

fn fields(line: &str) -> impl Iterator<Item = &str> {
    line.split(',').map(str::trim)
}

fn range(text: &str) -> Option<(u128, u128)> {
    let network = text.parse::<IpNet>().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from))?;
    Some((Address::from(network.network()).0, Address::from(network.broadcast()).0))
}

impl Reputation {
    pub(crate) fn read(lookups: &Lookups) -> Result<Reputation, String> {
        let path = lookups.reputation_categories.as_ref().ok_or("no file of reputation categories is set")?;
        let expected = |path: &Path, number, what| format!("{}:{number}: expected {what}", path.display());
        let mut reputation = Reputation::default();
        for (line, number) in entries(&read_text(path)?) {
            let mut fields = fields(line);
            let category = fields.next().and_then(|id| id.parse().ok()).zip(fields.next());
            let (id, name) = category.ok_or_else(|| expected(path, number, "`number,name,description`"))?;
            reputation.categories.insert(name.into(), id);
        }
        for path in &lookups.reputation_files {
            for (line, number) in entries(&read_text(path)?).filter(|(line, _)| !line.starts_with("ip,")) {
                let mut fields = fields(line);
                let (network, mut byte) = (fields.next().and_then(range), || fields.next()?.parse::<u8>().ok());
                let (Some((first, last)), Some(category), Some(score)) = (network, byte(), byte()) else {
                    return Err(expected(path, number, "`address,category,score`"));
                };
                reputation.networks.entry(category).or_default().push((first, last, score));
            }
        }
        Ok(reputation)
    }

    pub(crate) fn categories(&self) -> impl Iterator<Item = &str> {
        self.categories.keys().map(String::as_str)
    }

    /// The addresses whose score in a category passes `test`. Of two networks, the smaller one counts.
    pub(crate) fn addresses(&self, category: &str, test: NumberTest) -> Option<AddressSet> {
        let networks = self.networks.get(self.categories.get(category)?).map_or(&[][..], Vec::as_slice);
        // Each network starts and ends once. Between two such points the same networks cover every address.
        let mut points: Vec<(u128, bool, usize)> = Vec::new();
        for (index, &(first, last, _)) in networks.iter().enumerate() {
            points.push((first, true, index));
            points.extend(last.checked_add(1).map(|end| (end, false, index)));
        }
        points.sort_unstable();
        let (mut covering, mut passing) = (BTreeSet::new(), Vec::new());
        for (at, &(address, starts, index)) in points.iter().enumerate() {
            let entry = (networks[index].1 - networks[index].0, std::cmp::Reverse(index));
            _ = if starts { covering.insert(entry) } else { covering.remove(&entry) };
            let next = points.get(at + 1).map(|next| next.0);
            if next != Some(address) && covering.first().is_some_and(|(_, it)| test.holds(networks[it.0].2.into())) {
                passing.push((address, next.map_or(u128::MAX, |next| next - 1)));
            }
        }
        Some(passing.into_iter().collect())
    }
}
