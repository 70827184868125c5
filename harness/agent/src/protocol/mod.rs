//! What the harness and a probe say to each other, as JSON Lines. Both sides number what they send,
//! so that a session outlives its connection with nothing lost or done twice.

mod address;
mod calls;
mod driver;
mod messages;

pub use self::address::Address;
pub use self::calls::*;
pub use self::driver::*;
pub use self::messages::*;
