//! Lets our HTTP/2 servers talk to kubelet.
//!
//! On a Unix socket, many releases of grpc-go send the socket's path as `:authority`, and the `h2`
//! crate resets every such stream. So that one header is rewritten on its way in.

use std::io::{self, ErrorKind::InvalidData};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream};
use tokio::net::UnixStream;

const PREFACE_LENGTH: usize = 24;
/// The largest frame that every peer must take.
const LARGEST_FRAME: usize = 1 << 14;

const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
const END_STREAM: u8 = 0x01;
const END_HEADERS: u8 = 0x04;
const PADDED: u8 = 0x08;
const PRIORITY: u8 = 0x20;
const PRIORITY_LENGTH: usize = 5;

pub fn rewrite_authority(client: UnixStream) -> DuplexStream {
    let (ours, servers) = tokio::io::duplex(4 * LARGEST_FRAME);
    tokio::spawn(async move {
        let (from_client, mut to_client) = client.into_split();
        let (mut from_server, to_server) = tokio::io::split(ours);
        tokio::select! {
            _ = rewrite(BufReader::new(from_client), to_server) => {}
            _ = tokio::io::copy(&mut from_server, &mut to_client) => {}
        }
    });
    servers
}

struct Frame {
    kind: u8,
    flags: u8,
    stream: u32,
    payload: Vec<u8>,
}

impl Frame {
    async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let [a, b, c, kind] = from.read_u32().await?.to_be_bytes();
        let (flags, stream) = (from.read_u8().await?, from.read_u32().await?);
        let mut payload = vec![0; u32::from_be_bytes([0, a, b, c]) as usize];
        from.read_exact(&mut payload).await?;
        Ok(Self {
            kind,
            flags,
            stream,
            payload,
        })
    }

    fn header_block(&self) -> Option<&[u8]> {
        let (padding, rest) = match self.flags & PADDED {
            0 => (&0, &self.payload[..]),
            _ => self.payload.split_first()?,
        };
        let start = PRIORITY_LENGTH * usize::from(self.flags & PRIORITY != 0);
        rest.get(start..rest.len().checked_sub(usize::from(*padding))?)
    }
}

fn encode(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

async fn rewrite(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut preface = [0; PREFACE_LENGTH];
    from.read_exact(&mut preface).await?;
    to.write_all(&preface).await?;
    let (mut decoder, mut encoder) = (loona_hpack::Decoder::new(), loona_hpack::Encoder::new());
    loop {
        let first = Frame::read(&mut from).await?;
        if first.kind != HEADERS {
            let same = encode(first.kind, first.flags, first.stream, &first.payload);
            to.write_all(&same).await?;
            continue;
        }
        let block = first.header_block().ok_or(InvalidData)?;
        let (mut block, mut flags) = (block.to_vec(), first.flags);
        while flags & END_HEADERS == 0 {
            let next = Frame::read(&mut from).await?;
            block.extend(next.payload);
            flags = next.flags;
        }
        let headers = decoder.decode(&block).map_err(|_| InvalidData)?;
        let block = encoder.encode(headers.iter().map(|(name, value)| match &name[..] {
            b":authority" => (&name[..], &b"localhost"[..]),
            _ => (&name[..], &value[..]),
        }));
        let last = block.len().saturating_sub(1) / LARGEST_FRAME;
        for (index, piece) in block.chunks(LARGEST_FRAME).enumerate() {
            let (kind, flags) = match index {
                0 => (HEADERS, first.flags & END_STREAM),
                _ => (CONTINUATION, 0),
            };
            let flags = flags | if index == last { END_HEADERS } else { 0 };
            to.write_all(&encode(kind, flags, first.stream, piece))
                .await?;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_the_authority_changes_even_when_padded_split_and_indexed() {
        let headers = |authority: &'static str| {
            let names = [":method", ":authority", "x-own"].map(str::as_bytes);
            std::iter::zip(names, ["POST", authority, "kept"].map(str::as_bytes))
        };
        let (mut encoder, mut input) = (loona_hpack::Encoder::new(), vec![0; PREFACE_LENGTH]);
        for stream in [1, 3] {
            let block = encoder.encode(headers("/var/lib/csi.sock"));
            let padded = [&[2], &block[..1], &[0, 0]].concat();
            input.extend(encode(HEADERS, PADDED, stream, &padded));
            input.extend(encode(CONTINUATION, END_HEADERS, stream, &block[1..]));
            input.extend(encode(0, END_STREAM, stream, b"body"));
        }
        let mut output = Vec::new();
        rewrite(&input[..], &mut output).await.unwrap_err();
        let (mut decoder, mut output) = (loona_hpack::Decoder::new(), &output[PREFACE_LENGTH..]);
        for stream in [1, 3] {
            let frame = Frame::read(&mut output).await.unwrap();
            assert_eq!((frame.stream, frame.flags), (stream, END_HEADERS));
            let expected =
                headers("localhost").map(|(name, value)| (name.to_vec(), value.to_vec()));
            let decoded = decoder.decode(&frame.payload).unwrap();
            assert_eq!(decoded, Vec::from_iter(expected));
            assert_eq!(Frame::read(&mut output).await.unwrap().payload, b"body");
        }
    }
}
