mod quantity;

pub use self::quantity::parse_quantity;
