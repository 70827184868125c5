//! The gate on a CSI socket. Bodies go through as bytes, so unknown calls and fields are kept.

use std::collections::BTreeMap;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use plugfest_contract::Device;
use plugfest_fixtures::csi::{self, volume_capability::AccessType};
use prost::Message;
use sha2::{Digest, Sha256};
use tokio::task::JoinSet;
use tonic::Status;
use tonic::body::Body;

use super::authority::rewrite_authority;
use super::passage::{Inspection, give_up, pass_copies};
use super::target::{look_at, size_of_device};
use crate::csi_client::code_of;
use crate::error::{Cause, Doing, Result};
use crate::history::{Answer, Call, Mount, names_a_handle};
use crate::protocol::Traffic;
use crate::reporter::Reporter;
use crate::scenario::{Code, CsiMethod, GrpcCode};
use crate::system::blocking;

/// Listens at once, and serves while the future is polled.
pub fn csi_gate(
    listen: &Path,
    upstream: PathBuf,
    node: String,
    reporter: Reporter,
) -> Result<impl Future<Output = ()> + use<>> {
    let listener = csi::listen(listen).doing(format!("listen on {}", listen.display()))?;
    let mut server = Server::new(upstream, node, reporter.clone());
    Ok(async move {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => server.serve_connection(stream),
                Err(error) => return give_up(&reporter, &error),
            }
        }
    })
}

/// Dropping it ends its connections.
pub(super) struct Server {
    proxy: Arc<Proxy>,
    connections: JoinSet<hyper::Result<()>>,
}

struct Proxy {
    upstream: PathBuf,
    node: String,
    reporter: Reporter,
}

impl Server {
    pub fn new(upstream: PathBuf, node: String, reporter: Reporter) -> Self {
        let proxy = Arc::new(Proxy {
            upstream,
            node,
            reporter,
        });
        let connections = JoinSet::new();
        Self { proxy, connections }
    }

    pub fn serve_connection(&mut self, stream: tokio::net::UnixStream) {
        while self.connections.try_join_next().is_some() {}
        let proxy = self.proxy.clone();
        let service = hyper::service::service_fn(move |request| serve(proxy.clone(), request));
        let server = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
        let stream = TokioIo::new(rewrite_authority(stream));
        (self.connections).spawn(server.serve_connection(stream, service));
    }
}

async fn serve(proxy: Arc<Proxy>, request: Request<Incoming>) -> Result<Response<Body>, Cause> {
    let path = request.uri().path().strip_prefix("/csi.v1.");
    let Some(method) = path.and_then(|it| it.split_once('/')?.1.parse().ok()) else {
        return Ok(match send(&proxy.upstream, request.map(Body::new)).await {
            Ok(response) => response.map(Body::new),
            Err(error) => unavailable(&error).into_http(),
        });
    };
    let (head, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let call = read_call(method, &proxy.node, message_in(&body))?;
    let (traffic, upstream) = (Traffic::Csi(call.clone()), proxy.upstream.clone());
    let copies = std::iter::repeat_with(move || {
        let request = Request::from_parts(head.clone(), Body::new(Full::new(body.clone())));
        let (upstream, call) = (upstream.clone(), call.clone());
        async move { (exchange(&upstream, request, call).await).unwrap_or_else(cut_off) }
    });
    let upstream = Some(proxy.upstream.clone());
    let response = pass_copies(&proxy.reporter, traffic, copies, refusal, upstream).await;
    Ok(response.ok_or("the call was dropped")?)
}

/// It follows a flag for compression, and the length.
fn message_in(body: &[u8]) -> &[u8] {
    body.get(5..).unwrap_or_default()
}

/// One connection a call, so that a restart of the driver needs no care.
async fn send(upstream: &Path, request: Request<Body>) -> Result<Response<Incoming>, Cause> {
    let stream = TokioIo::new(tokio::net::UnixStream::connect(upstream).await?);
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?)
}

async fn exchange(
    upstream: &Path,
    request: Request<Body>,
    call: Call,
) -> Result<(Response<Body>, Inspection), Cause> {
    let (head, body) = send(upstream, request).await?.into_parts();
    let body = body.collect().await?;
    let trailers = body.trailers().cloned();
    let body = body.to_bytes();
    let status = Status::from_header_map(trailers.as_ref().unwrap_or(&head.headers));
    let mut answer =
        read_status(&status.unwrap_or_else(|| Status::unknown("the answer is not gRPC")));
    let response = Response::from_parts(head, whole_body(body.clone(), trailers));
    let inspect = move || {
        if answer.code == GrpcCode::Ok {
            read_success(&call, message_in(&body), &mut answer);
        }
        Ok(answer)
    };
    Ok((response, async { blocking(inspect).await.ok() }.boxed()))
}

fn cut_off(error: Cause) -> (Response<Body>, Inspection) {
    let status = unavailable(&error);
    let mut answer = read_status(&status);
    answer.cut_off = true;
    (status.into_http(), async { Some(answer) }.boxed())
}

fn whole_body(data: Bytes, trailers: Option<HeaderMap>) -> Body {
    match trailers {
        None if data.is_empty() => Body::empty(),
        trailers => Body::new(Full::new(data).with_trailers(std::future::ready(trailers.map(Ok)))),
    }
}

fn unavailable(error: &Cause) -> Status {
    let why = plugfest_contract::explain(&**error);
    Status::unavailable(format!("no answer from the driver: {why}"))
}

fn refusal(code: Code) -> Response<Body> {
    let code = match code {
        Code::Grpc(code) => tonic::Code::from_i32(code as i32),
        Code::Http(_) => tonic::Code::Unknown,
    };
    Status::new(code, crate::history::INJECTED).into_http()
}

fn read_call(method: CsiMethod, node: &str, message: &[u8]) -> Result<Call, prost::DecodeError> {
    let mut call = Call::new(method, String::new());
    if method.is_of_a_node() {
        call.node = node.to_owned();
    }
    match method {
        CsiMethod::CreateVolume => call.volume = csi::CreateVolumeRequest::decode(message)?.name,
        CsiMethod::DeleteVolume => {
            call.volume = csi::DeleteVolumeRequest::decode(message)?.volume_id
        }
        CsiMethod::ControllerPublishVolume => {
            let it = csi::ControllerPublishRequest::decode(message)?;
            (call.volume, call.node) = (it.volume_id, it.node_id);
            call.multi_node = it.volume_capability.is_some_and(|it| it.is_multi_node());
        }
        CsiMethod::ControllerUnpublishVolume => {
            let it = csi::ControllerUnpublishRequest::decode(message)?;
            (call.volume, call.node) = (it.volume_id, it.node_id);
        }
        CsiMethod::NodeStageVolume => {
            let it = csi::NodeStageRequest::decode(message)?;
            (call.volume, call.path) = (it.volume_id, it.staging_target_path);
            call.context = digest(&it.publish_context);
        }
        CsiMethod::NodePublishVolume => {
            let it = csi::NodePublishRequest::decode(message)?;
            (call.volume, call.path) = (it.volume_id, it.target_path);
            call.staging = it.staging_target_path;
            if let Some(AccessType::Mount(mount)) =
                it.volume_capability.and_then(|it| it.access_type)
            {
                let options = mount.mount_flags.iter().map(String::as_str);
                call.mount = Some(Mount::new(&mount.fs_type, options, it.readonly));
            }
            call.context = digest(&it.publish_context);
        }
        CsiMethod::NodeUnstageVolume | CsiMethod::NodeUnpublishVolume => {
            let it = csi::NodeUndoRequest::decode(message)?;
            (call.volume, call.path) = (it.volume_id, it.path);
        }
        CsiMethod::ControllerExpandVolume => {
            let it = csi::ControllerExpandRequest::decode(message)?;
            (call.volume, call.bytes) = (it.volume_id, required_by(it.capacity_range));
        }
        CsiMethod::NodeExpandVolume => {
            let it = csi::NodeExpandRequest::decode(message)?;
            (call.volume, call.path) = (it.volume_id, it.volume_path);
            call.bytes = required_by(it.capacity_range);
        }
    }
    Ok(call)
}

fn required_by(range: Option<csi::CapacityRange>) -> Option<u64> {
    range.unwrap_or_default().required_bytes.try_into().ok()
}

fn read_status(status: &Status) -> Answer {
    Answer {
        message: status.message().to_owned(),
        ..Answer::new(code_of(status))
    }
}

fn read_success(call: &Call, message: &[u8], answer: &mut Answer) {
    match call.method {
        CsiMethod::CreateVolume => {
            let response = csi::CreateVolumeResponse::decode(message).unwrap_or_default();
            answer.handle = (response.volume.map(|it| it.volume_id)).filter(|id| !id.is_empty());
            let loops = plugfest_fixtures::loops::attached().unwrap_or_default();
            let mut marks = answer.handle.iter().chain([&call.volume]);
            answer.has_a_loop =
                marks.any(|mark| loops.iter().any(|it| names_a_handle(&it.1, mark)));
        }
        CsiMethod::ControllerPublishVolume => {
            let response = csi::ControllerPublishResponse::decode(message).unwrap_or_default();
            answer.context = digest(&response.publish_context);
        }
        CsiMethod::NodePublishVolume => {
            let found = std::fs::metadata(&call.path).ok();
            answer.device = found.and_then(|it| match it.file_type() {
                kind if kind.is_block_device() => Some(Device::from_raw(it.rdev())),
                kind => kind.is_dir().then(|| Device::from_raw(it.dev())),
            });
            let target = look_at(call.path.as_ref());
            (answer.at_path, answer.filesystem) = (target.at_path, target.filesystem);
        }
        CsiMethod::NodeUnstageVolume | CsiMethod::NodeUnpublishVolume => {
            answer.at_path = look_at(call.path.as_ref()).at_path
        }
        CsiMethod::ControllerExpandVolume => {
            let response = csi::ControllerExpandResponse::decode(message).unwrap_or_default();
            answer.bytes = Some(response.capacity_bytes.try_into().unwrap_or(0));
        }
        CsiMethod::NodeExpandVolume => {
            answer.bytes = size_of_device(call.path.as_ref());
            answer.filesystem = look_at(call.path.as_ref()).filesystem;
        }
        _ => {}
    }
}

/// A context may hold credentials, so only enough is kept to tell two apart.
fn digest(context: &BTreeMap<String, String>) -> String {
    match context.is_empty() {
        true => String::new(),
        false => hex::encode(&Sha256::digest(format!("{context:?}"))[..4]),
    }
}
