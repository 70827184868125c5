//! Serves a DataVolume's image to CDI, from a pod. No answer comes before the harness releases it.

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::path::Path;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use plugfest_contract::layout::{DISK_IMAGE, PRIVATE_PATH};
use plugfest_reference::guest;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub const PORT: u16 = 8080;
pub const RELEASE: &str = "/release";

pub async fn run(options: guest::Options) -> io::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, PORT)).await?;
    guest::import(options)?;
    let image = std::fs::read(Path::new(PRIVATE_PATH).join(DISK_IMAGE))?;
    tokio::select! {
        served = serve(listener, image.into()) => served,
        ended = guest::pause() => ended,
    }
}

async fn serve(listener: TcpListener, image: Bytes) -> io::Result<()> {
    let released = CancellationToken::new();
    loop {
        let (stream, _) = listener.accept().await?;
        let (image, released) = (image.clone(), released.clone());
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            let (mut body, released) = (image.clone(), released.clone());
            if request.uri().path() == RELEASE {
                released.cancel();
                body = "{}".into();
            }
            async move {
                released.cancelled().await;
                Ok::<_, Infallible>(Response::new(Full::new(body)))
            }
        });
        let server = hyper::server::conn::http1::Builder::new();
        tokio::spawn(server.serve_connection(TokioIo::new(stream), service));
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpStream;

    use super::*;

    #[tokio::test]
    async fn the_image_goes_out_only_after_the_release() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(serve(listener, "an image".into()));
        let get = async |path: &str| {
            let (mut stream, mut answer) =
                (TcpStream::connect(address).await.unwrap(), String::new());
            let request = format!("GET {path} HTTP/1.0\r\n\r\n");
            stream.write_all(request.as_bytes()).await.unwrap();
            stream.read_to_string(&mut answer).await.unwrap();
            answer
        };
        let mut image = std::pin::pin!(get("/disk.img"));
        let moment = std::time::Duration::from_millis(100);
        assert!(tokio::time::timeout(moment, &mut image).await.is_err());
        get(RELEASE).await;
        assert!(image.await.ends_with("\r\n\r\nan image"));
    }
}
