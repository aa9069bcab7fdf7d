//! Shunting in the kernel. [`weir_packet::kernel_shunt`] says what it promises.
//!
//! `layout` is the memory that both sides share. `parse` and `filter` are the kernel's side, and `table` is ours.

mod filter;
mod layout;
mod parse;
mod table;

pub use table::{ShuntFilter, ShuntTable};
