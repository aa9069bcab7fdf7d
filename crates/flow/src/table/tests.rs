use weir_packet::Side::{High as SERVER, Low as CLIENT};
use weir_packet::{Address, FlowKey, Side};

use super::{FlowId, Lookup, MAX_FLOWS_PER_KEY, PerFlow, Table};
use crate::key::Vlans;

fn lookup(table: &Table<u32>, host: u32, sender: Side, vlan: u16) -> Lookup {
    let key = FlowKey { addresses: [Address::v4(0), Address::v4(host)], ports: [40000, 80], ..FlowKey::default() };
    table.lookup_key(key, sender, Vlans::new(&[vlan]))
}

fn find_or_insert(table: &mut Table<u32>, host: u32, sender: Side, vlan: u16) -> FlowId {
    let mut lookup = lookup(table, host, sender, vlan);
    table.guess(&mut lookup);
    table.find(&lookup).unwrap_or_else(|| table.insert(&lookup, host))
}

/// The flow that each packet of one five-tuple joins, numbered as they begin.
fn flows(packets: &[(Side, u16)]) -> Vec<u32> {
    let mut table = Table::default();
    packets.iter().map(|&(sender, vlan)| find_or_insert(&mut table, 1, sender, vlan).0).collect()
}

#[test]
fn one_tuple_on_two_vlans_is_two_flows_whichever_is_answered_first() {
    assert_eq!(flows(&[(CLIENT, 10), (CLIENT, 20), (SERVER, 20), (SERVER, 10), (CLIENT, 20)]), [0, 1, 1, 0, 1]);
    assert_eq!(flows(&[(CLIENT, 0), (SERVER, 0), (SERVER, 20), (CLIENT, 20), (SERVER, 0)]), [0, 0, 1, 1, 0]);
}

#[test]
fn a_tag_on_one_direction_or_another_on_each_is_one_flow() {
    for (client, server) in [(10, 0), (0, 10), (10, 20)] {
        assert_eq!(flows(&[(CLIENT, client), (SERVER, server), (CLIENT, client), (SERVER, server)]), [0; 4]);
    }
}

#[test]
fn two_flows_picked_up_in_opposite_directions_part_once_either_is_answered() {
    assert_eq!(flows(&[(CLIENT, 10), (SERVER, 20), (SERVER, 10), (SERVER, 20), (CLIENT, 20)]), [0, 0, 0, 1, 1]);
    assert_eq!(flows(&[(CLIENT, 10), (SERVER, 20), (CLIENT, 20), (SERVER, 20), (SERVER, 10)]), [0, 0, 1, 1, 0]);
}

#[test]
fn the_flows_of_one_tuple_are_capped() {
    let mut table = Table::default();
    for vlan in 1..=1000 {
        find_or_insert(&mut table, 1, CLIENT, vlan);
    }
    assert_eq!((table.len(), table.joined_across_vlans() as usize), (MAX_FLOWS_PER_KEY, 1000 - MAX_FLOWS_PER_KEY));
}

#[test]
fn a_handle_does_not_reach_the_next_user_of_its_tuple() {
    let mut table = Table::default();
    let id = find_or_insert(&mut table, 1, CLIENT, 0);
    let first = table.handle(id);
    assert_eq!(table.renew(id, 2), 1);
    let second = table.handle(id);
    assert_eq!((table.resolve(first), table.resolve(second)), (None, Some(id)));
    table.remove(id);
    assert_eq!(table.resolve(second), None);
    assert_eq!(find_or_insert(&mut table, 1, CLIENT, 0), id);
    assert_eq!(table.resolve(second), None);
}

#[test]
fn a_guess_that_has_gone_stale_finds_nothing() {
    let mut table = Table::default();
    let id = find_or_insert(&mut table, 1, CLIENT, 0);
    let mut lookup = lookup(&table, 1, CLIENT, 0);
    assert_eq!(table.guess(&mut lookup), Some(id));
    table.remove(id);
    assert_eq!(table.find(&lookup), None);
}

#[test]
fn a_round_of_the_sweep_visits_each_flow_once() {
    let mut table = Table::default();
    let ids: Vec<_> = (0..5000).map(|host| find_or_insert(&mut table, host, CLIENT, 0)).collect();
    for &id in ids.iter().filter(|id| id.0 % 3 == 0 || (1000..3000).contains(&id.0)) {
        table.remove(id);
    }
    table.sample(|&host| host);
    let mut visited: Vec<_> = (0..table.len()).filter_map(|_| table.sweep()).collect();
    visited.sort_unstable();
    assert_eq!(visited, table.ids().collect::<Vec<_>>());
    assert_eq!(visited.len(), table.len());
}

#[test]
fn memory_goes_back_after_a_flood_though_its_last_flow_stays() {
    let (mut table, mut beside) = (Table::default(), PerFlow::<u64>::default());
    let ids: Vec<_> = (0..100_000).map(|host| find_or_insert(&mut table, host, CLIENT, 0)).collect();
    for &id in &ids {
        *beside.get(id) = 7;
    }
    let (peak, (&last, flood)) = (table.memory(), ids.split_last().unwrap());
    for &id in flood {
        table.remove(id);
    }
    assert!(table.shrink());
    beside.shrink(&table);
    assert!(table.memory() < peak / 20);
    assert_eq!((beside.peek(ids[50_000]), beside.peek(last)), (None, Some(&7)));
    assert_eq!(find_or_insert(&mut table, 99_999, SERVER, 0), last);
}
