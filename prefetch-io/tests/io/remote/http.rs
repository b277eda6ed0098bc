//! Servers that behave, and servers that do not.

use std::sync::{Arc, Barrier};
use std::time::Duration;

use prefetch_io::{Error, Location, RemoteOptions};

use super::web_server::{Request, WebServer};
use crate::files::assert_fails_with;
use crate::sources::noise;

fn at(server: &WebServer) -> Location {
    Location::from(format!("{}/x.bin", server.url))
}

#[test]
fn a_large_read_is_several_requests_at_once() {
    let (file, all_three) = (Arc::new(noise(17 << 20)), Barrier::new(3));
    let served = Arc::clone(&file);
    let server = WebServer::start(move |request| {
        if request.number > 0 {
            all_three.wait();
        }
        request.serve(&served, "a");
    });
    let source = at(&server).list(&["parquet"]).unwrap().remove(0);
    assert!(source.read(5..source.len()).unwrap() == file[5..]);
    assert_eq!(server.requests().len(), 4);
}

#[test]
fn an_empty_file_is_read() {
    let server = WebServer::start(|request| request.serve(b"", "a"));
    assert_eq!(at(&server).open().unwrap().read(0..0).unwrap(), b""[..]);
}

#[test]
fn a_busy_server_and_a_broken_reply_are_tried_again() {
    let server = WebServer::start(|mut request| match request.number {
        1 => request.reply(503, b""),
        2 => request.serve_part(b"0123456789", "a", 3),
        _ => request.serve(b"0123456789", "a"),
    });
    assert_eq!(at(&server).open().unwrap().read(2..9).unwrap(), b"2345678"[..]);
    assert_eq!(server.requests().len(), 4);
}

#[test]
fn retries_are_bounded_and_a_refusal_gets_none() {
    for (status, requests, cause) in [(500, 3, "500"), (403, 1, "expired"), (404, 1, "not found")] {
        let server = WebServer::start(move |request| request.reply(status, b""));
        assert_fails_with(at(&server).open(), &["/x.bin", cause]);
        assert_eq!(server.requests().len(), requests, "{status}");
    }
}

#[test]
fn a_server_that_stalls_before_or_during_its_reply_times_out() {
    let impatient = RemoteOptions::default().timeout(Duration::from_millis(300)).retries(0);
    let during = |mut request: Request| {
        request.serve_part(b"0123456789", "a", 3);
        request.stall();
    };
    for server in [WebServer::start(Request::stall), WebServer::start(during)] {
        let read = at(&server).with_options(impatient.clone()).open().and_then(|x| x.read(0..10));
        assert_fails_with(read, &["/x.bin", "stalled", "PREFETCH_REMOTE_TIMEOUT"]);
    }
}

#[test]
fn a_server_that_ignores_ranges_is_called_so() {
    let whole = WebServer::start(|request| request.reply(200, b"all of the file"));
    let chunked = WebServer::start(|request| request.reply_in_chunks(200, "", "all of the file"));
    for server in [whole, chunked] {
        assert_fails_with(at(&server).open(), &["/x.bin", "ignores range requests"]);
    }
}

#[test]
fn a_reply_may_come_in_chunks_and_have_headers_that_are_not_ascii() {
    let server = WebServer::start(|request| {
        let (range, body) = if request.number == 0 { ("0-0", "a") } else { ("1-2", "bc") };
        let headers = format!(
            "content-range: bytes {range}/3\r\ncontent-disposition: attachment; filename=\"é\"\r\n"
        );
        request.reply_in_chunks(206, &headers, body);
    });
    let source = at(&server).open().unwrap();
    assert_eq!((source.len(), &source.read(1..3).unwrap()[..]), (3, &b"bc"[..]));
}

#[test]
fn a_file_replaced_between_two_reads_fails_the_second() {
    for (replacement, tag) in [(&b"abcdefgh"[..], "b"), (b"0123456789", "a"), (b"01", "b")] {
        let server = WebServer::start(move |request| match request.number {
            0 | 1 => request.serve(b"01234567", "a"),
            _ => request.serve(replacement, tag),
        });
        let source = at(&server).open().unwrap();
        assert_eq!(source.read(0..4).unwrap(), b"0123"[..]);
        assert!(matches!(source.read(4..8), Err(Error::Changed { .. })));
    }
}

#[test]
fn a_password_and_a_signature_reach_the_server_and_no_message() {
    let server = WebServer::start(|request| {
        let echo = request.head.clone();
        request.reply(400, echo.as_bytes());
    });
    let url = format!("{}/x.bin?signature=secret", server.url.replace("//", "//me:secret@"));
    let error = Location::from(url).open().unwrap_err();

    let request = &server.requests()[0];
    assert!(request.starts_with("get /x.bin?signature=secret "), "{request}");
    assert!(request.contains(&"authorization: Basic bWU6c2VjcmV0".to_lowercase()), "{request}");
    let shown = format!("{error} {error:?}");
    assert!(shown.contains("400") && !shown.contains("secret"), "{shown}");
}

#[test]
fn async_code_may_read() {
    let server = WebServer::start(|request| request.serve(b"abc", "a"));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let read = runtime.block_on(async { at(&server).open()?.read(0..3) });
    assert_eq!(read.unwrap(), b"abc"[..]);
}
