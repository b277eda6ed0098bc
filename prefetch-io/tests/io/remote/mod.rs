//! Reads from servers that each test starts on the loopback interface. Nothing else is contacted.

mod http;
mod s3;
mod s3_server;
mod web_server;
