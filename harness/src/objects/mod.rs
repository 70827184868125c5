//! Kubernetes objects. They are written as JSON, and read through types that have only the fields
//! that the harness uses. A field that the API always sets is required, and any other is an `Option`
//! or an empty collection.

mod api;
mod manifests;
mod metadata;
mod run;
mod taints;
mod types;

pub use self::api::*;
pub use self::manifests::*;
pub use self::metadata::*;
pub use self::run::*;
pub use self::taints::set_taint;
pub use self::types::*;
