//! A real S3 server over a temporary folder, with one bucket.

use std::fs;

use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use prefetch_io::{Location, RemoteOptions};
use s3s::auth::SimpleAuth;
use s3s::service::S3ServiceBuilder;
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};

pub const KEY: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "the-key-id"), ("AWS_SECRET_ACCESS_KEY", "the-secret")];

pub struct S3Server {
    pub endpoint: String,
    _runtime: Runtime,
    root: TempDir,
}

impl S3Server {
    /// It answers only requests that are signed with [`KEY`].
    pub fn start() -> Self {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("bucket")).unwrap();
        let mut service = S3ServiceBuilder::new(s3s_fs::FileSystem::new(&root).unwrap());
        service.set_auth(SimpleAuth::from_single(KEY[0].1, KEY[1].1));
        let service = service.build();

        let mut runtime = Builder::new_multi_thread();
        // The server's futures are large when they are not optimised.
        let runtime = runtime.worker_threads(1).thread_stack_size(16 << 20).enable_all();
        let runtime = runtime.build().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let socket = TokioIo::new(socket);
                tokio::spawn(http1::Builder::new().serve_connection(socket, service.clone()));
            }
        });
        Self { endpoint, _runtime: runtime, root }
    }

    pub fn put(&self, key: &str, bytes: impl AsRef<[u8]>) {
        let path = self.root.path().join("bucket").join(key);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub fn location(&self, key: &str) -> Location {
        in_bucket(&self.endpoint, key, &KEY)
    }
}

/// `s3://bucket/key` at this endpoint, whatever the environment holds.
pub fn in_bucket(endpoint: &str, key: &str, variables: &[(&str, &str)]) -> Location {
    // Even a library that wrongly asked the instance would reach only the test's server.
    let servers = [("AWS_ENDPOINT_URL", endpoint), ("AWS_METADATA_ENDPOINT", endpoint)];
    let variables = [&servers, variables].concat();
    let options = RemoteOptions::default().aws_variables(variables).instance_metadata(false);
    Location::from(format!("s3://bucket/{key}")).with_options(options.retries(0))
}
