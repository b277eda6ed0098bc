//! Input from a server that the test starts on the loopback interface.

#[path = "../../../prefetch-io/tests/io/remote/web_server.rs"]
#[expect(dead_code, reason = "it can also misbehave, which prefetch-io's tests need")]
mod web_server;

use self::web_server::WebServer;
use crate::cholesky::{doubles, minimum};
use crate::command::Prefetch;
use crate::rows::{columns, expected_q6, random_rows, write};

#[test]
fn a_url_is_a_file_or_the_folder_of_a_table() {
    let (folder, rows) = (tempfile::tempdir().unwrap(), random_rows(2000));
    let path = folder.path().join("lineitem.parquet");
    write(&path, columns(&rows));
    let file = std::fs::read(&path).unwrap();
    let server = WebServer::start(move |request| match request.head.split(' ').nth(1) {
        Some("/tpch/lineitem.parquet" | "/download?key=secret") => request.serve(&file, "a"),
        _ => request.reply(404, b""),
    });
    let run =
        |words, path| Prefetch::simulated(words).input(format!("{}{path}", server.url).as_ref());
    for path in ["/tpch", "/tpch/lineitem.parquet", "/download?key=secret"] {
        assert_eq!(run("run q6", path).json()["result"], expected_q6(&rows), "{path}");
    }
    let local = Prefetch::simulated("run stats").input(&path).json();
    assert_eq!(run("run stats", "/tpch/lineitem.parquet").json()["result"], local["result"]);

    run("run q3", "/tpch").assert_fails(1, &["tpch/customer.parquet", "404"]);
    let (_, message) = run("run stats", "/gone?key=secret").exits_with(1);
    assert!(message.contains("/gone") && !message.contains("secret"), "{message}");
}

#[test]
fn a_matrix_is_read_from_a_url() {
    let file = std::fs::read(doubles(6, minimum)).unwrap();
    let server = WebServer::start(move |request| request.serve(&file, "a"));
    let url = format!("{}/a.npy?key=secret", server.url);
    let run = |words| Prefetch::simulated(words).input(url.as_ref());
    assert_eq!(run("run cholesky").json()["result"][0]["size"], 6);
    let (_, message) = run("run cholesky --size 7").exits_with(1);
    assert!(message.contains("a.npy has 6 rows") && !message.contains("secret"), "{message}");
}
