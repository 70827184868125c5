mod quantity;
pub mod sidecars;

pub use self::quantity::parse_quantity;
