//! The HTML page.

use std::os::unix::fs::MetadataExt;
use std::process::Command;

use prefetch_core::Policy;

use crate::export::{Export, PINNED_IN};
use crate::job::{Job, ROOM};

const MARKUP: &str = r#"</td></svg><img src=x onerror="alert(1)"><script>&amp;"#;

fn page_with_markup_for_a_name() -> String {
    let work = |job: &Job| job.scan(&job.chunks(&format!("{MARKUP}\0"), 2 * ROOM)?, 4);
    Job::run(|builder| builder.policy(Policy::Lru), work).0.to_html()
}

#[test]
fn names_stay_text() {
    let page = page_with_markup_for_a_name();
    assert_eq!(page.matches("&lt;script&gt;&amp;amp;").count(), 2);
    assert!(!page.contains("<img") && !page.contains("<script") && !page.contains('\0'));
}

#[test]
fn a_page_is_small_however_long_the_run_and_its_names() {
    let export = Export::new();
    for index in 0..5000 {
        export.copy(PINNED_IN, 1 << 20, 50 * index, 50 * index + 25);
        export.kernel(&format!("{index:<300}"), 50 * index + 25, 50 * index + 30);
    }
    let page = export.report().to_html();
    assert!(page.len() < 30_000 && page.contains("20 of 5000"), "{}", page.len());
}

/// Runs in a frame beside the page, which allows no script of its own.
const PROBE: &str = r#"<iframe src="report.html" width="1200" height="900" onload="
    const page = this.contentDocument, all = (selector) => [...page.querySelectorAll(selector)];
    document.body.textContent = JSON.stringify({
        foreign: all('img, script, link, [src], [href]').length,
        findings: all('article').map((it) => it.id),
        cells: all('td').map((it) => it.textContent),
        lines: all('figure').map((figure) => [...figure.querySelectorAll('polyline')]
            .filter((it) => it.points.length > 100 && it.getBoundingClientRect().width > 300).length),
        overflows: page.documentElement.scrollWidth > 1200,
    }).replace(/[<>&]/g, (it) => '\\u00' + it.charCodeAt(0).toString(16));
"></iframe>"#;

#[test]
#[ignore = "needs chromium on the path; .ci/run runs it"]
fn chromium_draws_both_charts_and_shows_markup_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    std::fs::write(path("report.html"), page_with_markup_for_a_name()).unwrap();
    std::fs::write(path("probe.html"), PROBE).unwrap();
    let mut chromium = Command::new("timeout");
    chromium.args(["--signal=KILL", "60", "chromium", "--headless", "--disable-gpu", "--dump-dom"]);
    chromium.args(["--no-first-run", "--disable-background-networking", "--disable-sync"]);
    chromium.args(["--disable-component-update", "--allow-file-access-from-files"]);
    // Chromium has no sandbox for root.
    chromium.args((folder.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    chromium.arg(format!("--user-data-dir={}", path("profile").display()));
    let output = chromium.arg(path("probe.html")).output().unwrap();

    let dom = String::from_utf8_lossy(&output.stdout);
    let body = dom.split_once("<body>").and_then(|(_, rest)| rest.split_once("</body>"));
    let json = body.unwrap_or_else(|| panic!("{output:?}")).0;
    let seen: serde_json::Value = serde_json::from_str(json).unwrap();
    assert_eq!((&seen["foreign"], &seen["overflows"]), (&0.into(), &false.into()), "{seen}");
    assert_eq!(seen["lines"], serde_json::json!([2, 2]));
    assert_eq!(seen["findings"][0], "reloaded");
    assert!(
        seen["cells"].as_array().unwrap().contains(&format!(r"{MARKUP}\u{{0}}").into()),
        "{seen}"
    );
}
