//! An HTTP server whose every reply the test decides.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct WebServer {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

pub struct Request {
    /// How many came before it.
    pub number: usize,
    /// Its lines, in lower case.
    pub head: String,
    connection: TcpStream,
}

impl WebServer {
    pub fn start(answer: impl Fn(Request) + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (requests, answer) = (Arc::<Mutex<Vec<_>>>::default(), Arc::new(answer));
        let seen = Arc::clone(&requests);
        thread::spawn(move || {
            for (number, connection) in listener.incoming().map(Result::unwrap).enumerate() {
                let lines = BufReader::new(&connection).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let (head, answer) = (head.join("\n").to_lowercase(), Arc::clone(&answer));
                seen.lock().unwrap().push(head.clone());
                thread::spawn(move || answer(Request { number, head, connection }));
            }
        });
        Self { url, requests }
    }

    /// The head of each request so far.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

impl Request {
    pub fn reply(mut self, status: u16, body: &[u8]) {
        self.send(status, "", body.len(), body);
    }

    /// Answers as a good server does, for a file of these bytes and this version.
    pub fn serve(mut self, file: &[u8], tag: &str) {
        self.serve_part(file, tag, usize::MAX);
    }

    /// The same, but sends no more than `limit` bytes of what it promises.
    pub fn serve_part(&mut self, file: &[u8], tag: &str, limit: usize) {
        let range = self.head.lines().find_map(|line| line.strip_prefix("range: bytes="));
        let Some((first, last)) = range.and_then(|range| range.split_once('-')) else {
            return self.send(200, &format!("etag: \"{tag}\"\r\n"), file.len(), file);
        };
        let (first, last): (usize, usize) = (first.parse().unwrap(), last.parse().unwrap());
        let Some(part) = file.get(first..=last) else { return self.send(416, "", 0, b"") };
        let headers =
            format!("etag: \"{tag}\"\r\ncontent-range: bytes {first}-{last}/{}\r\n", file.len());
        self.send(206, &headers, part.len(), &part[..part.len().min(limit)]);
    }

    /// Answers with one chunk, and so with no length.
    pub fn reply_in_chunks(mut self, status: u16, headers: &str, body: &str) {
        let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}");
        let chunks = format!("{:x}\r\n{body}\r\n0\r\n\r\n", body.len());
        let _ = write!(self.connection, "{head}transfer-encoding: chunked\r\n\r\n{chunks}");
    }

    /// Sends nothing more, until the client gives up.
    pub fn stall(mut self) {
        let _ = self.connection.read(&mut [0]);
    }

    fn send(&mut self, status: u16, headers: &str, len: usize, body: &[u8]) {
        let head = format!(
            "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {len}\r\n{headers}\r\n"
        );
        // The client may have gone.
        let _ = self.connection.write_all(&[head.as_bytes(), body].concat());
    }
}
