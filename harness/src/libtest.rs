//! Trials as tests, for `cargo test` and nextest.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use libtest_mimic::{Arguments, Completion, Failed, Trial};

use crate::console::mention;
use crate::error::{Doing, Error, Exit, Result};
use crate::report::{Verdict, terminal};
use crate::results::Folder;
use crate::runner::{self, Job, Pool};
use crate::signals::stop_on_signals;

const MOST_THREADS: usize = 256;

#[derive(Parser)]
struct Variables {
    #[command(flatten)]
    options: runner::Options,
}

pub fn main(paths: &[&str]) -> Result<ExitCode> {
    crate::console::start_logging("warn");
    let mut arguments = Arguments::from_args();
    let wrong = |it| Error::Usage(format!("a PLUGFEST_* variable is wrong: {it}"));
    let Variables { mut options } = Variables::try_parse_from(["plugfest"]).map_err(wrong)?;
    if std::env::var_os("PLUGFEST_OUT").is_none()
        && let Ok(executable) = std::env::current_exe()
        && let Some(target) = executable.ancestors().nth(2)
    {
        options.out = target.join("plugfest-out");
    }
    let paths: Vec<_> = paths.iter().map(PathBuf::from).collect();
    let mut jobs = Vec::from_iter(crate::scenario::load(&paths)?.into_iter().map(Job::from));
    // The pool gives out the turns. With fewer threads, all could be waiting for one cluster.
    let threads = jobs.len().clamp(1, MOST_THREADS);
    arguments.test_threads.get_or_insert(threads);
    let is_chosen = |job: &&Job| {
        let test = Trial::test(&job.name, || Ok(())).with_ignored_flag(arguments.ignored);
        !arguments.is_filtered_out(&test)
    };
    // Left to itself, a test run starts no containers and pulls no image.
    options.cluster = options.cluster.or_local();
    let chosen = jobs.iter().filter(is_chosen).map(|job| &*job.plan);
    let pool = match Pool::new(options.clone(), chosen) {
        Err(error) if error.exit() == Exit::Usage => return Err(error),
        pool => pool.map(Arc::new).map_err(|error| error.explain()),
    };
    match &pool {
        Ok(pool) => pool.order(&mut jobs),
        Err(why) if !arguments.list => mention(format_args!(
            "the trials need a real cluster, so they are ignored: {why}"
        )),
        Err(_) => {}
    }
    let runtime = tokio::runtime::Runtime::new().doing("start a runtime")?;
    let mut results = None;
    if let (Ok(pool), false) = (&pool, arguments.list) {
        runtime.block_on(async { stop_on_signals(pool.stop.clone()) })?;
        let trials = Vec::from_iter(jobs.iter().map(|it| &*it.name));
        results = Some(Arc::new(Folder::share(&options.out, &trials)?));
    }
    let tests = jobs.into_iter().map(|job| {
        let is_ignored = pool.as_ref().map_or(true, |pool| pool.will_skip(&job));
        let (pool, runtime, results) = (pool.clone(), runtime.handle().clone(), results.clone());
        let test = Trial::ignorable_test(job.name.clone(), move || {
            let (pool, results) = (pool?, results.ok_or("the trials are only being listed")?);
            let outcome = runtime.block_on(pool.run(&job, &results));
            let details = terminal::details(&outcome, Some(results.path()));
            match outcome.verdict {
                Verdict::Passed | Verdict::KnownFailure => Ok(Completion::Completed),
                // nextest would count it as passed.
                Verdict::Skipped if std::env::var_os("NEXTEST").is_none() => {
                    Ok(Completion::ignored_with(details.trim()))
                }
                verdict => Err(Failed::from(format!("{verdict}\n{details}"))),
            }
        });
        test.with_ignored_flag(is_ignored)
    });
    let conclusion = libtest_mimic::run(&arguments, tests.collect());
    if let (Ok(pool), Some(results)) = (pool, results) {
        runtime.block_on(pool.environments.close(&results))?;
    }
    Ok(conclusion.exit_code())
}
