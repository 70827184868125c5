//! The history: everything that a trial did and saw, in order of arrival, on one clock.
//!
//! Arrival order is not causal order. API changes carry their `resourceVersion`, and a node's
//! snapshot the time at which it was asked for.

mod calls;
mod detail;
mod event;
mod expansion;
mod exposure;
mod file;
mod gates;
mod leaked_volumes;
mod ledger;
mod losses;
mod moves;
mod names;
mod objects;
mod orphans;
mod pods;
mod progress;
mod sizes;
mod volumes;
mod wanted;
mod world;

pub use self::calls::*;
pub use self::detail::*;
pub use self::event::*;
pub use self::file::{Writer, read};
pub use self::leaked_volumes::LeakedVolume;
pub use self::ledger::Held;
pub use self::objects::*;
pub use self::sizes::Expansion;
pub use self::volumes::{names_a_handle, prime_of};
pub use self::wanted::{Lack, Seen, Shortfall};
pub use self::world::{Session, SessionKey, World};
pub use crate::scenario::Intent;
