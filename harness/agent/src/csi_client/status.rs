//! What a gRPC status says of a call.

use std::error::Error as _;

use strum::VariantArray;
use tonic::Status;

use crate::error::Error;
use crate::scenario::GrpcCode;

pub fn code_of(status: &Status) -> GrpcCode {
    let code = GrpcCode::VARIANTS.get(status.code() as usize);
    code.copied().unwrap_or(GrpcCode::Unknown)
}

/// The driver may have done the work, or may still be doing it.
pub fn is_uncertain(status: &Status) -> bool {
    status.source().is_some() || code_of(status).is_uncertain()
}

/// The status itself is no cause to show, since tonic writes it in Rust's debug form.
pub fn failure(call: &str, status: &Status) -> Error {
    let cause = match status.source().map(plugfest_contract::explain) {
        Some(cause) => format!("it got no answer: {cause}"),
        None => format!("it answered {}: {}", code_of(status), status.message()),
    };
    Error::failed(format!("call {call}"), cause)
}
