//! The gate between one component and the API server. It ends TLS, reads only the method and the
//! URL, and passes the caller's own token on.

use std::sync::Arc;

use bytes::Bytes;
use futures::{TryFutureExt, TryStreamExt};
use http::{Method, Request, Response, StatusCode, Uri, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::passage::{give_up, pass};
use super::subresources;
use crate::error::{Cause, Result};
use crate::history::ApiCall;
use crate::protocol::{Address, Confinement, Traffic};
use crate::reporter::Reporter;
use crate::scenario::{Code, Component, Verb};
use crate::system::cryptography;

type Body = UnsyncBoxBody<Bytes, Cause>;

impl Confinement {
    /// Nothing where the request can stay as it is.
    fn narrow(&self, call: &ApiCall, uri: &Uri) -> Option<String> {
        let reads_all = matches!(call.verb, Verb::List | Verb::Watch) && call.namespace.is_empty();
        (reads_all && !self.except.contains(&call.resource)).then_some(())?;
        let (group, resource) = uri.path().rsplit_once('/')?;
        let (namespace, query) = (&self.namespace, uri.query().unwrap_or_default());
        Some(format!("{group}/namespaces/{namespace}/{resource}?{query}"))
    }
}

/// Serves on the node's loopback until it is dropped.
pub struct ApiGate {
    pub address: Address,
    _server: AbortOnDropHandle<()>,
}

pub(super) struct Proxy {
    /// With none, it serves the sidecars of a pod, and tells them apart by their user agents.
    name: Option<String>,
    upstream: String,
    confinement: Option<Confinement>,
    client: Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    reporter: Reporter,
}

impl ApiGate {
    pub fn open(
        name: &str,
        upstream: &Address,
        confinement: Option<Confinement>,
        reporter: Reporter,
    ) -> Result<Self, Cause> {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der())?;
        let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
        let address = Address {
            url: format!("https://{}", listener.local_addr()?),
            authority: identity.cert.pem(),
        };
        let proxy = Proxy::new(Some(name), upstream, confinement, reporter)?;
        let server = proxy.listen(listener, vec![identity.cert.der().clone()], key)?;
        let _server = AbortOnDropHandle::new(tokio::spawn(server));
        Ok(Self { address, _server })
    }
}

fn client(upstream: &Address) -> Result<Client<HttpsConnector<HttpConnector>, Full<Bytes>>, Cause> {
    let mut roots = rustls::RootCertStore::empty();
    for certificate in CertificateDer::pem_slice_iter(upstream.authority.as_bytes()) {
        roots.add(certificate?)?;
    }
    let tls = rustls::ClientConfig::builder_with_provider(cryptography())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let connector = hyper_rustls::HttpsConnectorBuilder::new()
        .with_tls_config(tls)
        .https_only();
    Ok(Client::builder(TokioExecutor::new()).build(connector.enable_http1().wrap_connector(tcp)))
}

impl Proxy {
    pub fn new(
        name: Option<&str>,
        upstream: &Address,
        confinement: Option<Confinement>,
        reporter: Reporter,
    ) -> Result<Self, Cause> {
        Ok(Self {
            name: name.map(str::to_owned),
            upstream: upstream.url.clone(),
            confinement,
            client: client(upstream)?,
            reporter,
        })
    }

    /// Serves while the future is polled.
    pub fn listen(
        self,
        listener: std::net::TcpListener,
        certificates: Vec<CertificateDer<'static>>,
        key: PrivateKeyDer<'static>,
    ) -> Result<impl Future<Output = ()> + use<>, Cause> {
        let tls = rustls::ServerConfig::builder_with_provider(cryptography())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth();
        let tls = TlsAcceptor::from(Arc::new(tls.with_single_cert(certificates, key)?));
        listener.set_nonblocking(true)?;
        let (listener, proxy) = (tokio::net::TcpListener::from_std(listener)?, Arc::new(self));
        Ok(async move {
            let mut connections = JoinSet::new();
            loop {
                let stream = match listener.accept().await {
                    Ok((stream, _)) => stream,
                    Err(error) => return give_up(&proxy.reporter, &error),
                };
                while connections.try_join_next().is_some() {}
                let (tls, proxy) = (tls.clone(), proxy.clone());
                connections.spawn(async move {
                    stream.set_nodelay(true)?;
                    let stream = TokioIo::new(tls.accept(stream).await?);
                    let service =
                        hyper::service::service_fn(|request| proxy.clone().serve(request));
                    let server = hyper::server::conn::http1::Builder::new();
                    Ok::<_, Cause>(server.serve_connection(stream, service).await?)
                });
            }
        })
    }

    /// An error hangs up on the caller, as a server that is down would.
    async fn serve(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>, Cause> {
        let (mut head, body) = request.into_parts();
        let agent = (head.headers.get(header::USER_AGENT)).and_then(|it| it.to_str().ok());
        let caller =
            (self.name.clone()).or_else(|| Some(Component::sidecar_in(agent?)?.to_string()));
        let call = read_call(&head.method, &head.uri).filter(|_| caller.is_some());
        let traffic = |call, is_watch_event| Traffic::Api {
            gate: caller.clone().unwrap_or_default(),
            call,
            is_watch_event,
        };
        let confined = self.confinement.as_ref().zip(call.as_ref());
        let path = confined.and_then(|(it, call)| it.narrow(call, &head.uri));
        let path = path.unwrap_or_else(|| head.uri.to_string());
        head.uri = format!("{}{path}", self.upstream).parse()?;
        head.headers.remove(header::HOST);
        let request = Request::from_parts(head, Full::new(body.collect().await?.to_bytes()));
        let watched = call
            .clone()
            .filter(|it| it.verb == Verb::Watch)
            .map(|it| traffic(it, true));
        let proxy = self.clone();
        let forward = async move {
            let served = subresources::target_of(&request.uri().to_string());
            if let Some(target) = served.filter(|_| proxy.confinement.is_some()) {
                let send = |request| proxy.client.request(request).map_err(Cause::from);
                let answer = subresources::serve(request, target, send).await?;
                let answer = answer
                    .or_else(|it| status(StatusCode::CONFLICT, "Conflict", &it.to_string()))?;
                return Ok(answer.map(boxed));
            }
            let response = proxy.client.request(request).await?;
            Ok(response.map(|body| match watched {
                Some(traffic) => proxy.watch(traffic, body),
                None => body.map_err(Cause::from).boxed_unsync(),
            }))
        };
        let Some(call) = call else {
            return forward.await;
        };
        let (traffic, forward) = (traffic(call, false), async { (forward.await, None) });
        (pass(&self.reporter, traffic, forward, refusal).await).ok_or("the call was dropped")?
    }

    /// Each piece passes the gate by itself, so a watch that is already open can be held too.
    fn watch(self: Arc<Self>, traffic: Traffic, body: Incoming) -> Body {
        let pass_on = move |piece| {
            let (reporter, traffic) = (self.reporter.clone(), traffic.clone());
            async move {
                let forward = async { (Some(piece), None) };
                let passed = pass(&reporter, traffic, forward, |_| None).await;
                Ok(Frame::data(passed.flatten().ok_or("the watch was cut")?))
            }
        };
        let pieces = body.into_data_stream().map_err(Cause::from);
        StreamBody::new(pieces.and_then(pass_on)).boxed_unsync()
    }
}

fn refusal(code: Code) -> Result<Response<Body>, Cause> {
    let Code::Http(code) = code else {
        return Err("the call was cut".into());
    };
    // Clients act on the reason rather than on the number.
    let reason = match code {
        410 => "Expired",
        422 => "Invalid",
        500 => "InternalError",
        504 => "Timeout",
        _ => StatusCode::from_u16(code)?.canonical_reason().unwrap_or(""),
    };
    let (code, reason) = (StatusCode::from_u16(code)?, reason.replace(' ', ""));
    Ok(status(code, &reason, crate::history::INJECTED)?.map(boxed))
}

/// An error, in the API server's form.
fn status(code: StatusCode, reason: &str, message: &str) -> Result<Response<Full<Bytes>>, Cause> {
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "status": "Failure",
        "code": code.as_u16(), "reason": reason, "message": message,
    });
    let head = Response::builder().header(header::CONTENT_TYPE, "application/json");
    Ok(head.status(code).body(status.to_string().into())?)
}

fn boxed(body: Full<Bytes>) -> Body {
    body.map_err(Cause::from).boxed_unsync()
}

/// Nothing for a request that is about no resource, such as discovery.
fn read_call(method: &Method, uri: &Uri) -> Option<ApiCall> {
    let parts = Vec::from_iter(uri.path().split('/').filter(|it| !it.is_empty()));
    let (["api", _, path @ ..] | ["apis", _, _, path @ ..]) = &parts[..] else {
        return None;
    };
    let (namespace, path) = match path {
        ["namespaces", _, "status" | "finalize"] => ("", path),
        ["namespaces", namespace, path @ ..] if !path.is_empty() => (*namespace, path),
        _ => ("", path),
    };
    let (resource, name) = match path {
        [] => return None,
        [resource] => (resource.to_string(), ""),
        [resource, name] => (resource.to_string(), *name),
        [resource, name, part, ..] => (format!("{resource}/{part}"), *name),
    };
    let mut query = uri.query().unwrap_or_default().split('&');
    let watches = query.any(|it| it == "watch=true" || it == "watch=1");
    let verb = match *method {
        Method::GET if watches => Verb::Watch,
        Method::GET if name.is_empty() => Verb::List,
        Method::GET => Verb::Get,
        Method::POST => Verb::Create,
        Method::PUT => Verb::Update,
        Method::PATCH => Verb::Patch,
        Method::DELETE => Verb::Delete,
        _ => return None,
    };
    Some(ApiCall {
        verb,
        resource,
        namespace: namespace.to_owned(),
        name: name.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[rstest::rstest]
    #[case("GET /api/v1/pods?limit=5&watch=true", "watch pods /")]
    #[case("GET /api/v1/namespaces/n/pods?labelSelector=watch", "list pods n/")]
    #[case("POST /api/v1/namespaces/n/pods/p/binding", "create pods/binding n/p")]
    #[case("PATCH /api/v1/nodes/one/status", "patch nodes/status /one")]
    #[case("GET /api/v1/namespaces/n", "get namespaces /n")]
    #[case("PUT /api/v1/namespaces/n/finalize", "update namespaces/finalize /n")]
    #[case(
        "DELETE /apis/storage.k8s.io/v1/volumeattachments/a",
        "delete volumeattachments /a"
    )]
    #[case("GET /apis/storage.k8s.io/v1", "")]
    #[case("GET /healthz", "")]
    fn a_request_is_known_by_its_method_and_url(#[case] request: &str, #[case] expected: &str) {
        let (method, uri) = request.split_once(' ').unwrap();
        let call = read_call(&method.parse().unwrap(), &uri.parse().unwrap());
        let call =
            call.map(|it| format!("{} {} {}/{}", it.verb, it.resource, it.namespace, it.name));
        assert_eq!(call.unwrap_or_default(), expected);
    }

    #[rstest::rstest]
    #[case("/api/v1/pods?watch=true", "/api/v1/namespaces/own/pods?watch=true")]
    #[case("/apis/g/v1/things", "/apis/g/v1/namespaces/own/things?")]
    #[case("/api/v1/nodes", "")]
    #[case("/api/v1/namespaces/other/pods", "")]
    fn a_confined_component_s_view_of_the_cluster_is_one_namespace(
        #[case] uri: Uri,
        #[case] expected: &str,
    ) {
        let confinement = Confinement {
            namespace: "own".into(),
            except: vec!["nodes".into()],
        };
        let call = read_call(&Method::GET, &uri).unwrap();
        let narrowed = confinement.narrow(&call, &uri);
        assert_eq!(narrowed.unwrap_or_default(), expected);
    }
}
