//! Any call, as bytes. The harness writes the request and reads the response.

use std::error::Error as _;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::{Buf, BufMut, Bytes};
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::{Request, Status};

use super::socket::channel;
use super::status::{code_of, failure};
use crate::error::{Doing, Result};
use crate::protocol::RawAnswer;

pub async fn send(socket: &Path, method: &str, base64: &str) -> Result<RawAnswer> {
    let name = method.rsplit('/').next().unwrap_or(method);
    let doing = format!("call {name}");
    let request = Request::new(STANDARD.decode(base64).doing(&doing)?);
    let mut client = tonic::client::Grpc::new(channel(socket));
    client.ready().await.doing(&doing)?;
    let answer = client.unary(request, method.parse().doing(&doing)?, Verbatim);
    let (status, body) = match answer.await {
        Ok(response) => (Status::ok(""), response.into_inner()),
        Err(status) if status.source().is_some() => return Err(failure(name, &status)),
        Err(status) => (status, Bytes::new()),
    };
    Ok(RawAnswer {
        code: code_of(&status),
        message: status.message().to_owned(),
        has_details: !status.details().is_empty(),
        base64: STANDARD.encode(body),
    })
}

struct Verbatim;

impl Codec for Verbatim {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Verbatim {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, to: &mut EncodeBuf<'_>) -> Result<(), Status> {
        to.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Verbatim {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, from: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(from.copy_to_bytes(from.remaining())))
    }
}
