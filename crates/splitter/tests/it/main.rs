//! The splitter through its public interface, on a virtual clock.

mod balance;
mod damage;
mod dedup;
mod filter;
mod floods;
mod fragments;
mod locality;
mod order;
mod overload;
mod related;
mod rig;
mod rules;
mod shunt;
mod tls;
