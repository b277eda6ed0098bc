//! Reads from servers that each test starts on the loopback interface. Nothing else is contacted.

mod http;
mod s3;
pub mod s3_server;
mod scan;
pub mod web_server;
