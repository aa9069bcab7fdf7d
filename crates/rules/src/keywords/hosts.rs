//! What is known of an address: its reputation and its country.

use std::sync::Arc;

use super::keyword::{Family, Kind::*, keyword};
use crate::Dialect::Suricata;
use crate::context::Reputation;
use crate::draft::Draft;
use crate::syntax::value::{Arguments, choice, compare, negation, none_of, number, unquoted};
use crate::syntax::{Fault, Result};
use crate::{Cause, Countries, Hosts, NumberTest, Side, Test, file, ranges};

#[rustfmt::skip]
pub(super) const FAMILY: Family = Family { title: "Reputation and countries", apps: &[], keywords: &[
    keyword(&["iprep"], Value(reputation), "`src|dst|any|both, category`, then `operator, score`, `isset` or \
        `isnotset`.").only(&[Suricata]),
    keyword(&["geoip"], Value(country), "`[src|dst|any|both,] [!]CC[,CC...]`, by your MaxMind database.").only(&[Suricata]),
]};

const HOSTS: &[(&str, Hosts)] = &[
    ("src", Hosts::One(Side::Source)),
    ("dst", Hosts::One(Side::Destination)),
    ("any", Hosts::Either),
    ("both", Hosts::Both),
];

fn reputation(draft: &mut Draft, text: &str) -> Result {
    let mut arguments = Arguments::new(text);
    let (hosts, category) = (choice(arguments.require("a side")?, HOSTS)?, arguments.require("a category")?);
    let operator = arguments.require("an operator")?;
    let test = match operator {
        "isset" | "isnotset" => NumberTest::between(0, u64::MAX),
        _ => compare(operator, number::<u8>(arguments.require("a score")?)?.into())?,
    };
    let context = &mut *draft.context;
    let lists = context.reputation.get_or_insert_with(|| {
        context.datasets.files.extend(context.lookups.reputation_files.iter().cloned());
        Reputation::read(&context.lookups)
    });
    let lists = lists.as_ref().map_err(|reason| Fault::new(Cause::File, text, reason))?;
    let listed = lists.addresses(category, test);
    let mut listed = listed.ok_or_else(|| none_of(category, &lists.categories().collect::<Vec<_>>()))?;
    if operator == "isnotset" {
        listed = ranges::subtract(&[(0, u128::MAX)], listed.ranges()).into_iter().collect();
    }
    draft.extension.tests.push(Test::Listed(hosts, listed));
    arguments.finish()
}

fn country(draft: &mut Draft, text: &str) -> Result {
    let text = unquoted(text);
    let side = text.split_once(',').and_then(|(side, rest)| Some((choice(side.trim(), HOSTS).ok()?, rest.trim())));
    let (hosts, list) = side.unwrap_or((Hosts::Either, text));
    let (negated, list) = negation(list);
    let code = |code: &str| match code.len() == 2 && code.bytes().all(|byte| byte.is_ascii_alphabetic()) {
        true => Ok(code.to_ascii_uppercase()),
        false => Err(Fault::expected("a country's two letters", code)),
    };
    let codes = Arguments::new(list).map(code).collect::<Result<_>>()?;
    let context = &mut *draft.context;
    let database = context.countries.get_or_insert_with(|| {
        let path = context.lookups.geoip_database.as_ref().ok_or("no GeoIP database is set")?;
        let bytes = std::fs::read(path).map_err(|cause| file::unreadable(path, cause).to_string())?;
        Countries::new(bytes).map(Arc::new).map_err(|error| format!("{}: {error}", path.display()))
    });
    let database = database.clone().map_err(|reason| Fault::new(Cause::File, text, reason))?;
    draft.extension.tests.push(Test::Country { hosts, codes, negated, database });
    Ok(())
}
