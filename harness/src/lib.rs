mod cache;
mod error;
mod history;
mod invariant;
mod report;
mod scenario;
mod storage;
mod system;
