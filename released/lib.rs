//! A use of every public item that has been released. It does nothing, and compiles only while they all hold.

#![allow(warnings, clippy::all)]

mod api;
