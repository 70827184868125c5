use std::path::Path;
use std::time::Duration;

use plugfest_fixtures::csi::identity_client::IdentityClient;
use plugfest_fixtures::csi::{self, Empty};
use plugfest_fixtures::driver;
use rstest::rstest;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tonic::{Code, Status};

use super::super::driver::Driver;
use super::super::failure::{Failure, Outcome};
use super::super::parse_seconds;
use super::super::workers::{self, Workers};
use super::{DRIVER, answer};
use crate::csi_client::channel;

/// Well within the first back-off.
const MOMENT: Duration = Duration::from_millis(100);

#[rstest]
#[case(Code::Cancelled, true)]
#[case(Code::DeadlineExceeded, true)]
#[case(Code::Unavailable, true)]
#[case(Code::Aborted, true)]
#[case(Code::ResourceExhausted, false)]
#[case(Code::Internal, false)]
#[case(Code::Unknown, false)]
fn only_some_answers_leave_the_outcome_open(#[case] code: Code, #[case] uncertain: bool) {
    assert_eq!(answer("CreateVolume", code).is_uncertain(), uncertain);
}

#[test]
fn a_broken_connection_leaves_the_outcome_open() {
    let source = Status::from_error(std::io::Error::other("broken pipe").into());
    let call = "CreateVolume";
    assert!(Failure::Driver { call, source }.is_uncertain());
}

#[test]
fn a_long_message_is_cut_to_what_the_api_server_takes() {
    let (call, source) = ("DeleteVolume", Status::internal("é".repeat(2000)));
    let message = Failure::Driver { call, source }.message(&Default::default());
    assert!(message.starts_with("DeleteVolume failed: rpc error: code = Internal desc = é"));
    assert!(message.len() <= 1024 && message.ends_with('…'));
}

#[test]
fn a_cut_message_has_no_start_of_a_secret() {
    let sent = crate::redaction::Redactor::default();
    sent.learn("XYZ-open-sesame");
    for length in 940..980 {
        let source = tonic::Status::internal(".".repeat(length) + "XYZ-open-sesame");
        let call = "DeleteVolume";
        let message = Failure::Driver { call, source }.message(&sent);
        assert!(!message.contains('X'));
    }
}

#[rstest]
#[case(0, answer("CreateVolume", Code::Internal), 1)]
#[case(3, answer("CreateVolume", Code::Internal), 8)]
#[case(1000, answer("CreateVolume", Code::Internal), 300)]
#[case(0, answer("CreateVolume", Code::InvalidArgument), 300)]
#[case(0, answer("ControllerPublishVolume", Code::InvalidArgument), 1)]
fn the_back_off_doubles_up_to_five_minutes(
    #[case] earlier: u32,
    #[case] failure: Failure,
    #[case] seconds: u64,
) {
    assert_eq!(workers::delay(earlier, &failure).as_secs(), seconds);
}

#[rstest]
#[case("2", Some(2000))]
#[case("0.5", Some(500))]
#[case("0", None)]
#[case("NaN", None)]
#[case("1e30", None)]
fn a_deadline_is_positive_seconds(#[case] text: &str, #[case] millis: Option<u128>) {
    assert_eq!(parse_seconds(text).ok().map(|it| it.as_millis()), millis);
}

/// Workers whose every attempt waits to be told its outcome.
struct Bench {
    workers: Workers,
    started: mpsc::UnboundedSender<oneshot::Sender<Outcome>>,
    attempts: mpsc::UnboundedReceiver<oneshot::Sender<Outcome>>,
}

impl Bench {
    fn new() -> Self {
        let (workers, (started, attempts)) = (Workers::default(), mpsc::unbounded_channel());
        Self {
            workers,
            started,
            attempts,
        }
    }

    fn wake(&self, object: &str, goal: &str) {
        let started = self.started.clone();
        self.workers.wake(object.into(), goal.into(), move || {
            let (attempt, outcome) = oneshot::channel();
            let _ = started.send(attempt);
            async { outcome.await.unwrap_or(Ok(())) }
        });
    }

    async fn attempt(&mut self) -> Option<oneshot::Sender<Outcome>> {
        timeout(MOMENT, self.attempts.recv()).await.ok()?
    }
}

#[tokio::test]
async fn one_object_has_one_worker_and_holds_up_no_other() {
    let mut bench = Bench::new();
    bench.wake("a", "attach");
    let first = bench.attempt().await.unwrap();
    bench.wake("a", "detach");
    assert!(bench.attempt().await.is_none());
    bench.wake("b", "attach");
    assert!(bench.attempt().await.is_some());
    first.send(Ok(())).unwrap();
    assert!(bench.attempt().await.is_some(), "the wake-up was lost");
    assert!(bench.attempt().await.is_none());
}

#[tokio::test]
async fn only_a_new_goal_ends_a_back_off_early() {
    let mut bench = Bench::new();
    bench.wake("a", "create");
    let failure = answer("CreateVolume", Code::InvalidArgument);
    bench.attempt().await.unwrap().send(Err(failure)).unwrap();
    bench.wake("a", "create");
    assert!(bench.attempt().await.is_none());
    bench.wake("a", "create elsewhere");
    assert!(bench.attempt().await.is_some());
}

#[tokio::test]
async fn a_failure_is_retried_unprompted() {
    let mut bench = Bench::new();
    bench.wake("a", "create");
    let failure = answer("CreateVolume", Code::Internal);
    bench.attempt().await.unwrap().send(Err(failure)).unwrap();
    let retry = timeout(Duration::from_secs(30), bench.attempts.recv());
    assert!(retry.await.is_ok());
}

/// On a runtime of its own, whose end closes its connections too.
fn serve(directory: &Path) -> Runtime {
    let mut builder = Builder::new_multi_thread();
    let runtime = builder.worker_threads(1).enable_all().build().unwrap();
    runtime.spawn(driver::run(driver::Options {
        socket: directory.join("csi.sock"),
        name: DRIVER.to_owned(),
        node: "n1".to_owned(),
        state_dir: directory.join("state"),
        backend: None,
        shape: Default::default(),
    }));
    runtime
}

#[tokio::test]
async fn the_channel_outlives_its_server() {
    let directory = tempfile::tempdir().unwrap();
    let mut client = IdentityClient::new(channel(&directory.path().join("csi.sock")));
    for _ in 0..2 {
        assert!(client.probe(Empty {}).await.is_err());
        let server = serve(directory.path());
        let answers = async {
            while client.probe(Empty {}).await.is_err() {
                tokio::time::sleep(MOMENT / 10).await;
            }
        };
        let answered = timeout(Duration::from_secs(30), answers).await;
        tokio::task::spawn_blocking(|| drop(server)).await.unwrap();
        answered.unwrap();
    }
}

#[tokio::test]
async fn the_sidecars_wait_for_a_driver_that_does_not_answer_yet() {
    let directory = tempfile::tempdir().unwrap();
    let socket = directory.path().join("csi.sock");
    let silent = csi::listen(&socket).unwrap();
    let connecting = tokio::spawn(async move { Driver::connect(&socket, Some(MOMENT * 3)).await });
    drop((silent.accept().await.unwrap(), silent));
    let server = serve(directory.path());
    let driver = timeout(Duration::from_secs(30), connecting).await;
    server.shutdown_background();
    let plugin = driver.unwrap().unwrap().unwrap().plugin;
    assert_eq!(plugin.name, DRIVER);
    assert!(plugin.provisions && plugin.attaches && plugin.has_topology);
}
