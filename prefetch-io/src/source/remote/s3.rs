//! An S3 bucket, as the `AWS_*` variables describe it.

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use reqwest::Url;

use super::RemoteOptions;
use super::client::{Connector, no_retries};
use crate::{Error, Result};

pub(super) fn builder(bucket: &str, options: &RemoteOptions) -> Result<AmazonS3Builder> {
    let mut builder = AmazonS3Builder::new();
    for (name, value) in options.aws() {
        if let Ok(key) = name.to_ascii_lowercase().parse() {
            builder = builder.with_config(key, value);
        }
    }
    check_headers(&builder)?;
    let connector = Connector::new(endpoint(&builder)?.as_ref());
    // Left with no credentials, the store would ask the instance metadata service for some.
    if !names_credentials(&builder)? && !options.may_ask_instance()? {
        builder = builder.with_skip_signature(true);
    }
    Ok(builder.with_bucket_name(bucket).with_retry(no_retries()).with_http_connector(connector))
}

/// Whether `text` can stand in a host name, as a bucket and a region do.
pub(super) fn is_label(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._".contains(&b))
}

/// Half of a way to sign requests is an error, since the store would ignore it. It reports half of
/// a key itself.
fn names_credentials(builder: &AmazonS3Builder) -> Result<bool> {
    let has = |key| builder.get_config_value(&key).is_some();
    let is_whole = has(Key::AccessKeyId)
        || has(Key::SecretAccessKey)
        || has(Key::WebIdentityTokenFile) && has(Key::RoleArn)
        || has(Key::ContainerCredentialsRelativeUri)
        || has(Key::ContainerCredentialsFullUri) && has(Key::ContainerAuthorizationTokenFile);
    let is_unsigned = builder
        .get_config_value(&Key::SkipSignature)
        .is_some_and(|skip| prefetch_core::__private::environment::boolean(&skip) == Ok(true));
    let (variable, lack) = match () {
        _ if is_whole || is_unsigned => return Ok(is_whole),
        _ if has(Key::ContainerCredentialsFullUri) => (
            "AWS_CONTAINER_CREDENTIALS_FULL_URI",
            "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE; set that to a file that holds the token, or to \
             an empty one if there is none",
        ),
        _ if has(Key::WebIdentityTokenFile) => {
            ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN; set that")
        }
        _ => return Ok(false),
    };
    let problem =
        format!("cannot be used without {lack}, or set AWS_SKIP_SIGNATURE=true to be anonymous");
    Err(Error::Setting { variable, problem })
}

/// The store panics on a value that it cannot put in a request.
fn check_headers(builder: &AmazonS3Builder) -> Result<()> {
    let is_visible = |text: &str| text.bytes().all(|b| b.is_ascii_graphic());
    for (variable, key, is_valid) in [
        ("AWS_ACCESS_KEY_ID", Key::AccessKeyId, is_visible as fn(&str) -> bool),
        ("AWS_SESSION_TOKEN", Key::Token, is_visible),
        ("AWS_REGION", Key::Region, is_label),
    ] {
        if builder.get_config_value(&key).is_some_and(|value| !is_valid(&value)) {
            let problem = "holds a character that a request cannot carry; set it again".into();
            return Err(Error::Setting { variable, problem });
        }
    }
    Ok(())
}

fn endpoint(builder: &AmazonS3Builder) -> Result<Option<Url>> {
    let value = |key| builder.get_config_value(&key);
    let Some(text) = value(Key::S3Endpoint).or_else(|| value(Key::Endpoint)) else {
        return Ok(None);
    };
    let is_plain = text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._:/[]".contains(&b));
    let has_scheme = text.starts_with("http://") || text.starts_with("https://");
    match Url::parse(&text) {
        Ok(url) if is_plain && has_scheme => Ok(Some(url)),
        _ => Err(Error::Setting {
            variable: "AWS_ENDPOINT_URL",
            problem: "is not a server's URL; expected one like https://host:9000".into(),
        }),
    }
}
