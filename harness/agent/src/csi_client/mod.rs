//! Calls that we make to a driver ourselves, past the gates.

mod describe;
mod raw;
mod socket;
mod status;

pub use self::describe::describe;
pub use self::raw::send;
pub use self::socket::channel;
pub use self::status::{code_of, is_uncertain};
